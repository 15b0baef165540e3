#include "churn.h"

void in_library(void)
{
    volatile unsigned long rounds = ROUNDS;
    CHURN(rounds);
}
