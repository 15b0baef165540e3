// Which functions a call in a guest's kernel can have led to, according to its instructions.
#pragma once

#include "host/guests/memory/kernel_reader.h"

// It is good for one boot, until a module is loaded, and belongs to one thread.
typedef struct CallSites CallSites;

// It decodes the kernel's symbols, for where each function starts.
CallSites *call_sites_new(const KernelReader *reader);
void call_sites_free(CallSites *sites);

typedef enum {
    CALL_LEADS_ELSEWHERE,
    CALL_LEADS_THERE, // it names the function, or one that can end in a jump to it
    CALL_IS_OPEN,     // it goes through a pointer, or is no call
} CallVerdict;

// Judges the instruction before RETURN_ADDRESS as the caller of the function that holds ADDRESS.
// Code that is new takes steps, and the verdict is worthless if the reader has run out of them.
CallVerdict call_sites_judge(CallSites *sites, KernelReader *reader, uint64_t return_address,
                             uint64_t address);
