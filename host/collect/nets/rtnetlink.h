// The little of rtnetlink that following links takes.
#pragma once

#include <glib.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdbool.h>

typedef struct nlmsghdr Message;

// A socket that never blocks, and receives the events of GROUPS. NULL with errno set on failure.
struct mnl_socket *rtnetlink_open(unsigned groups);

// Gives FUNC each message that is waiting. Returns false if the kernel had to drop some.
bool rtnetlink_receive(struct mnl_socket *socket, mnl_cb_t func, void *data);

// An attribute, or NULL.
const struct nlattr *rtnetlink_find(const Message *message, size_t header_size, int type);
const struct nlattr *rtnetlink_find_nested(const struct nlattr *parent, int type);

// The id by which our network namespace knows a thread's, or -1. This request takes no RTNL.
int rtnetlink_find_namespace(struct mnl_socket *socket, pid_t host_tid);

// A list of all links. Running it waits for RTNL, so it is work for an errand.
typedef struct LinkDump LinkDump;

LinkDump *link_dump_new(void); // NULL with errno set on failure
void link_dump_run(void *dump);
void link_dump_visit(const LinkDump *dump, mnl_cb_t func, void *data);
void link_dump_free(void *dump);
