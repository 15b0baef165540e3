// Suggestions for a mistyped name.
#pragma once

// Says which of NAMES (ending with NULL) may have been meant: "did you mean a or b?". NULL if none
// is close. Free the result.
char *nearest_guess(const char *typed, const char *const *names);

// The same, but where none is close it lists the first few, as "the PLURAL are a, b and c".
char *nearest_hint(const char *typed, const char *const *names, const char *plural);
