// The sandboxed child. Everything in this folder runs there, and never in virtprof itself.
#pragma once

// Confines this process, and answers requests until the socket closes. Returns the exit status.
int elf_child_main(char **argv);
