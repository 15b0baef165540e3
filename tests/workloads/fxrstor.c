// Restores its floating-point state again and again, as a kernel does after each switch of tasks.
#include <x86intrin.h>

int main(void)
{
    static _Alignas(16) char state[512];
    _fxsave(state);
    for (;;)
        _fxrstor(state);
}
