// What every loader of a BPF object needs: checks, attaching, and errors that name the way out.
//
//     if (!loader_prepare(settings, error))
//         return NULL;
//     struct x_bpf *bpf = x_bpf__open_opts(loader_options());
//     if (!bpf || !loader_load(bpf->skeleton))
//         return loader_fail("cannot load x", error);
#pragma once

#include "host/collect/source.h"

struct bpf_object_open_opts;
struct bpf_object_skeleton;
struct bpf_program;
struct tep_event;

// Fails if BPF is turned off, or the kernel has no BTF or a ring lock that sleeps. libbpf's log
// goes to g_debug() from now on.
bool loader_prepare(const CollectSettings *settings, GError **error);

// Left to itself, libbpf parses the BTF of the kernel and of every module for each object, and
// searches all of it for each type. These two, which go together, give it only the types that the
// object names. They are for the collector's thread. Loading sets errno on failure.
const struct bpf_object_open_opts *loader_options(void);
bool loader_load(struct bpf_object_skeleton *skeleton);

// Sets ERROR to WHAT, the cause that errno gives, and a hint. Returns NULL.
void *loader_fail(const char *what, GError **error);

// Runs a SEC("raw_tp") program that answers yes or no. No, if it was not loaded.
bool loader_ask(const struct bpf_program *program);

// Attaches a SEC("tracepoint") program, which libbpf can do only through a mounted tracefs. Returns
// NULL and sets errno on failure.
struct bpf_link *loader_attach_event(const struct bpf_program *program,
                                     const struct tep_event *event);

// For a program that serves many raw tracepoints. It adds to LINKS, or sets errno.
bool loader_attach_raw(GSList **links, const struct bpf_program *program, const char *tracepoint);
void loader_detach(GSList **links);
