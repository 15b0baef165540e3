#include "symbols/elf_child/python.h"

#include "symbols/elf_child/symtab.h"

#include <unistd.h>

enum {
    OLDEST_MINOR = 10,
    NEWEST_MINOR = 15,
    FIRST_MINOR_WITH_TABLE = 13,
    RELEASE_CANDIDATE = 0xc, // before that level, a version's structs still change
    TABLE_IS_FREE_THREADED = 2,
    TABLE_WORDS = 96, // as far as we read
};

#define TABLE_COOKIE "xdebugpy"

// Where each of our fields is, for 3.10 to 3.15. Up to 3.12 the number is the offset itself. From
// 3.13 _PyRuntime starts with a table of offsets, and the number is the index of the word in it.
// The table's own layout is fixed only within a minor version.
static const struct {
    size_t field;
    uint8_t places[NEWEST_MINOR - OLDEST_MINOR + 1];
} fields[] = {
    { offsetof(PythonLayout, runtime_interpreters), { 32, 40, 40, 5, 5, 5 } },
    { offsetof(PythonLayout, interpreter_next), { 0, 0, 0, 8, 8, 8 } },
    { offsetof(PythonLayout, interpreter_threads), { 8, 16, 72, 9, 9, 9 } },
    { offsetof(PythonLayout, thread_next), { 8, 8, 8, 21, 24, 24 } },
    { offsetof(PythonLayout, thread_id), { 176, 152, 136, 24, 27, 30 } },
    { offsetof(PythonLayout, thread_cframe), { 48, 56, 56 } },
    { offsetof(PythonLayout, cframe_previous), { 8, 16 } },
    { offsetof(PythonLayout, current_frame), { 24, 8, 0, 23, 26, 26 } },
    { offsetof(PythonLayout, frame_previous), { 24, 48, 8, 29, 32, 40 } },
    { offsetof(PythonLayout, frame_code), { 32, 32, 0, 30, 33, 41 } },
    { offsetof(PythonLayout, frame_mark), { 0, 68, 70, 33, 36, 44 } },
    { offsetof(PythonLayout, code_name), { 112, 128, 128, 37, 42, 50 } },
    { offsetof(PythonLayout, code_file), { 104, 112, 112, 35, 40, 48 } },
    { offsetof(PythonLayout, object_type), { 8, 8, 8, 45, 51, 59 } },
    { offsetof(PythonLayout, type_name), { 24, 24, 24, 47, 53, 61 } },
    { offsetof(PythonLayout, string_length), { 16, 16, 16, 69, 79, 91 } },
    { offsetof(PythonLayout, string_state), { 32, 32, 32, 68, 78, 90 } },
    { offsetof(PythonLayout, string_ascii), { 48, 48, 40, 70, 80, 92 } },
};

typedef struct {
    uint64_t address; // 0 if the file does not export it
    uint64_t offset;  // in the file
} Export;

static Export find_export(const Image *image, const char *name)
{
    GElf_Sym symbol;
    GElf_Shdr section;
    if (!symtab_find(image->elf, SHT_DYNSYM, name, &symbol) ||
        !gelf_getshdr(elf_getscn(image->elf, symbol.st_shndx), &section))
        return (Export){ 0 };
    return (Export){ symbol.st_value, symbol.st_value - section.sh_addr + section.sh_offset };
}

static bool read_export(const Image *image, Export export, void *to, size_t size)
{
    return export.address && pread(image->fd, to, size, (off_t) export.offset) == (ssize_t)size;
}

// As PY_VERSION_HEX, or 0 if it is older than 3.10. Py_Version came in 3.11, and Py_NewRef in 3.10.
static uint32_t find_version(const Image *image)
{
    uint32_t version;
    if (read_export(image, find_export(image, "Py_Version"), &version, sizeof version))
        return version;
    return find_export(image, "Py_NewRef").address ? 0x030a00f0 : 0;
}

static bool read_layout(const Image *image, Export runtime, unsigned minor, PythonLayout *layout)
{
    uint64_t table[TABLE_WORDS] = { 0 };
    bool has_table = minor >= FIRST_MINOR_WITH_TABLE;
    if (has_table && !(read_export(image, runtime, table, sizeof table) &&
                       memcmp(table, TABLE_COOKIE, strlen(TABLE_COOKIE)) == 0))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        unsigned place = fields[i].places[minor - OLDEST_MINOR];
        G_STRUCT_MEMBER(__u32, layout, fields[i].field) = has_table && place ? table[place] : place;
    }
    // The table does not tell these.
    layout->minor = minor;
    layout->string_compact = layout->string_ascii + (minor < 12 ? 24 : 16);
    layout->string_kind_bit = minor >= 14 && table[TABLE_IS_FREE_THREADED] ? 8 : 2;
    return true;
}

static bool read_interpreter(const Image *image, uint32_t version, InterpreterFile *file)
{
    Export code = find_export(image, "_PyEval_EvalFrameDefault");
    Export runtime = find_export(image, "_PyRuntime");
    if ((version >> 4 & 0xf) < RELEASE_CANDIDATE || gelf_getclass(image->elf) != ELFCLASS64 ||
        !code.address || !runtime.address ||
        !read_layout(image, runtime, version >> 16 & 0xff, &file->interpreter.python))
        return false;
    file->code_offset = code.offset;
    file->interpreter.kind = INTERPRETER_PYTHON;
    file->interpreter.runtime = runtime.address - code.address;
    return true;
}

bool python_describe(const Image *image, InterpreterFile *file)
{
    if (!find_export(image, "PyEval_EvalCode").address)
        return false;
    uint32_t version = find_version(image);
    unsigned major = version >> 24, minor = version >> 16 & 0xff;
    if (!version)
        g_strlcpy(file->name, "a Python older than 3.10", sizeof file->name);
    else if (major != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR)
        g_snprintf(file->name, sizeof file->name, "Python %u.%u", major, minor);
    else if (!read_interpreter(image, version, file))
        g_snprintf(file->name, sizeof file->name, "an unusual build of Python 3.%u", minor);
    return true;
}
