// What the examples do about a failure.
#pragma once
#include <fanwire.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(fanwire_status status) {
  if (status != FANWIRE_OK) {
    fprintf(stderr, "%s\n", fanwire_last_error());
    exit(1);
  }
}
