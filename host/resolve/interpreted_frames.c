#include "host/resolve/interpreted_frames.h"

#include "host/resolve/frame_rows.h"
#include "host/resolve/interpreted_stack.h"

enum {
    // A full cache starts afresh, which costs only some rows that repeat others.
    MAX_CACHED_BYTES = 8 << 20,
    ENTRY_BYTES = 64, // beside the name
    // A program can make up names without end, and each would take a row.
    NEW_NAMES_PER_MINUTE = 16384, // of one tenant
    REPLACEMENT_CHARACTER = 0xfffd,
};

// A file of a tenant's, or a function in a module.
typedef struct {
    RowId owner;
    const Item *item;
    unsigned hash;
    RowId row;
} Name;

struct InterpretedFrames {
    Writer *writer;
    GHashTable *names; // as a set
    size_t cached_bytes;
    int64_t epoch;
    uint64_t seed;         // tenants choose the names, and must not be able to make them collide
    GHashTable *new_names; // how many each tenant has had in this minute
    int64_t minute;
};

static const Item no_function = { ITEM_FUNCTION };

static size_t item_size(const Item *item)
{
    return sizeof *item + (size_t)item->width * item->length;
}

static uint64_t item_element(const Item *item, size_t index)
{
    uint64_t element = 0;
    if (index < item->length)
        memcpy(&element, item->elements + index * item->width, MIN(item->width, sizeof element));
    return element;
}

// NULL for a name that could not be read.
static char *item_text(const Item *item)
{
    if (!item->length)
        return NULL;
    GString *text = g_string_sized_new(item->length);
    for (size_t i = 0; i < item->length; i++) {
        gunichar point = (gunichar)item_element(item, i);
        g_string_append_unichar(text,
                                point && g_unichar_validate(point) ? point : REPLACEMENT_CHARACTER);
    }
    return g_string_free(text, false);
}

static unsigned hash_item(uint64_t hash, const Item *item)
{
    size_t size = item_size(item);
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)item + at, MIN(sizeof word, size - at));
        unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return (unsigned)hash;
}

static guint hash_name(const void *name)
{
    return ((const Name *)name)->hash;
}

static gboolean is_same_name(const void *left, const void *right)
{
    const Name *a = left, *b = right;
    return a->owner == b->owner && item_size(a->item) == item_size(b->item) &&
           memcmp(a->item, b->item, item_size(a->item)) == 0;
}

InterpretedFrames *interpreted_frames_new(Writer *writer)
{
    InterpretedFrames *frames = g_new0(InterpretedFrames, 1);
    frames->writer = writer;
    frames->names = g_hash_table_new_full(hash_name, is_same_name, g_free, NULL);
    frames->seed = (uint64_t)g_random_int() << 32 | g_random_int();
    frames->new_names = g_hash_table_new(NULL, NULL);
    return frames;
}

void interpreted_frames_free(InterpretedFrames *frames)
{
    g_hash_table_unref(frames->names);
    g_hash_table_unref(frames->new_names);
    g_free(frames);
}

static bool may_add_name(InterpretedFrames *frames, RowId tenant)
{
    int64_t minute = g_get_monotonic_time() / G_TIME_SPAN_MINUTE;
    if (minute != frames->minute)
        g_hash_table_remove_all(frames->new_names);
    frames->minute = minute;
    size_t count =
        GPOINTER_TO_SIZE(g_hash_table_lookup(frames->new_names, GSIZE_TO_POINTER(tenant)));
    g_hash_table_insert(frames->new_names, GSIZE_TO_POINTER(tenant), GSIZE_TO_POINTER(count + 1));
    return count < NEW_NAMES_PER_MINUTE;
}

static RowId add_row(Writer *writer, const Name *name)
{
    g_autofree char *text = item_text(name->item);
    if (name->item->kind == ITEM_FILE)
        return text ? module_row_add(writer, &(ModuleRow){ name->owner, .path = text }) : 0;
    RowId id = writer_new_id(writer);
    writer_put(writer, "frame", field_id("id", id), field_text("space", "host-user"),
               field_id("module", name->owner), field_text("function", text));
    return id;
}

// The row of a module or a frame; 0 if the tenant has had too many.
static RowId find_row(InterpretedFrames *frames, RowId tenant, RowId owner, const Item *item)
{
    Name wanted = { owner, item, hash_item(frames->seed * (2 * (uint64_t)owner + 1), item) };
    const Name *known = g_hash_table_lookup(frames->names, &wanted);
    if (known)
        return known->row;
    if (item != &no_function && !may_add_name(frames, tenant))
        return 0;
    Name *name = g_malloc(sizeof *name + item_size(item));
    *name = wanted;
    name->item = memcpy(name + 1, item, item_size(item));
    name->row = add_row(frames->writer, name);
    g_hash_table_add(frames->names, name);
    frames->cached_bytes += ENTRY_BYTES + item_size(item);
    return name->row;
}

static void trim_cache(InterpretedFrames *frames)
{
    int64_t epoch = writer_epoch(frames->writer);
    if (epoch == frames->epoch && frames->cached_bytes <= MAX_CACHED_BYTES)
        return;
    g_hash_table_remove_all(frames->names);
    frames->cached_bytes = 0;
    frames->epoch = epoch;
}

// One sample's frames, as they are put together.
typedef struct {
    InterpretedFrames *frames;
    RowId tenant;
    const Unwound *native;
    size_t next_native; // the first that is not yet in the result
    RowId module;       // of the last file
    bool lacks_frames;
    GArray *result;
} Mixer;

static void add_natives(Mixer *mixer, size_t end)
{
    for (; mixer->next_native < end; mixer->next_native++)
        g_array_append_vals(mixer->result, &(MixedFrame){ .native = mixer->next_native }, 1);
}

static void add_functions(Mixer *mixer, const Item *item, const Item *end)
{
    for (; item < end; item = (const void *)((const char *)item + item_size(item))) {
        if (item->kind == ITEM_FILE) {
            mixer->module = find_row(mixer->frames, mixer->tenant, mixer->tenant, item);
        } else if (item->kind == ITEM_FUNCTION) {
            RowId row = find_row(mixer->frames, mixer->tenant, mixer->module, item);
            mixer->lacks_frames |= !row;
            MixedFrame frame = { row ?: find_row(mixer->frames, mixer->tenant, 0, &no_function) };
            g_array_append_val(mixer->result, frame);
        }
    }
}

// Adds the native frames inside the one that holds ADDRESS, and passes over that one.
static bool reach_holder(Mixer *mixer, uint64_t address)
{
    const Unwound *native = mixer->native;
    for (size_t i = mixer->next_native; i + 1 < native->depth; i++) {
        if (native->frames[i].sp && native->frames[i].sp <= address &&
            address < native->frames[i + 1].sp) {
            add_natives(mixer, i);
            mixer->next_native++;
            return true;
        }
    }
    // The interpreter's own stack reaches past the place where the native one was cut.
    uint64_t last_sp = native->frames[native->depth - 1].sp;
    if (native->is_whole || !last_sp || address < last_sp)
        return false;
    add_natives(mixer, native->depth);
    return true;
}

// Returns whether the interpreted stack was cut. Frames whose place is not known are left out, and
// the native frames that run them stay.
static bool add_items(Mixer *mixer, const char *bytes, size_t size)
{
    const Item *first = NULL; // of the frames that wait for their place
    for (size_t at = 0; size - at >= sizeof(Item);) {
        const Item *item = (const void *)(bytes + at);
        if (item_size(item) > size - at)
            break;
        at += item_size(item);
        if (item->kind < ITEM_NATIVE) {
            first = first ?: item;
        } else if (first || item->kind == ITEM_CUT) {
            if (!reach_holder(mixer, item_element(item, 0)))
                break;
            add_functions(mixer, first ?: item, item);
            first = NULL;
            if (item->kind == ITEM_CUT)
                return true;
        }
    }
    mixer->lacks_frames |= first != NULL;
    return false;
}

GArray *interpreted_frames_mix(InterpretedFrames *frames, RowId tenant, GBytes *items,
                               const Unwound *native, bool *is_cut)
{
    trim_cache(frames);
    Mixer mixer = { frames, tenant, native,
                    .result = g_array_new(false, false, sizeof(MixedFrame)) };
    bool ends_early = add_items(&mixer, g_bytes_get_data(items, NULL), g_bytes_get_size(items));
    if (!ends_early)
        add_natives(&mixer, native->depth);
    if (mixer.lacks_frames)
        writer_count(frames->writer, INTERPRETED_STACKS_LOST, 1);
    *is_cut = ends_early || !native->is_whole;
    return mixer.result;
}
