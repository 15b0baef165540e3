#include "host/resolve/frame_rows.h"

RowId module_row_add(Writer *writer, const ModuleRow *module)
{
    const char *name = module->name;
    if (!name && module->path) {
        const char *slash = strrchr(module->path, '/');
        name = slash ? slash + 1 : module->path;
    }
    RowId id = writer_new_id(writer);
    writer_put(writer, "module", field_id("id", id), field_id("tenant", module->tenant),
               field_text("name", name), field_text("path", module->path),
               field_text("build_id", module->build_id), field_text("boot_id", module->boot_id));
    return id;
}

static Field function_offset(const FrameName *name)
{
    return field_figure("function_offset",
                        name->distance ? name->file_offset - name->distance : UNKNOWN);
}

void frame_row_name(Writer *writer, const FrameName *name)
{
    writer_put(writer, "frame", field_id("id", name->frame), field_id("module", name->module),
               field_figure("file_offset", name->file_offset), function_offset(name),
               field_text("function", name->function), field_figure("inferred", name->is_inferred));
    for (int i = 0; name->inlined && name->inlined[i]; i++)
        writer_put(writer, "inlined", field_id("frame", name->frame), field_figure("depth", i + 1),
                   field_text("function", name->inlined[i]));
}

// Format 1 has no place for them.
static bool has_function_offsets(Recording *recording)
{
    return sqlite3_table_column_metadata(recording_database(recording), "main", "frame",
                                         "function_offset", NULL, NULL, NULL, NULL,
                                         NULL) == SQLITE_OK;
}

bool frame_row_change(Recording *recording, const FrameName *name, GError **error)
{
    Field frame = field_id("frame", name->frame);
    bool is_changed = recording_change(
        recording,
        "UPDATE main.frame SET module = :module, file_offset = :file_offset, function = :function, "
        "inferred = :inferred WHERE id = :frame",
        FIELDS(frame, field_id("module", name->module),
               field_figure("file_offset", name->file_offset),
               field_text("function", name->function), field_figure("inferred", name->is_inferred)),
        error);
    if (is_changed && has_function_offsets(recording))
        is_changed = recording_change(
            recording, "UPDATE main.frame SET function_offset = :function_offset WHERE id = :frame",
            FIELDS(frame, function_offset(name)), error);
    for (int i = 0; is_changed && name->inlined && name->inlined[i]; i++)
        is_changed = recording_change(
            recording,
            "REPLACE INTO inlined (frame, depth, function) VALUES (:frame, :depth, :name)",
            FIELDS(frame, field_figure("depth", i + 1), field_text("name", name->inlined[i])),
            error);
    return is_changed;
}
