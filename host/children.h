// Some work is too risky for virtprof's own process, so it starts itself again under another name.
#pragma once

// If ARGV[0] names such a job, this does it and exits. Call it before anything else.
void children_run_if_named(int argc, char **argv);
