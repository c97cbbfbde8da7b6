// Families of random calls. Most are narrow classes, which fully random geometry would seldom hit.
#pragma once

#include "harness.h"

namespace jaxpool::test {

struct Family {
  const char* name;
  int share;         // how often it is drawn, relative to the others
  const char* goal;  // a kernel or path that some of its calls must reach, or null
  Call (*draw)(Random&);
};

const std::vector<Family>& cpu_families();

}  // namespace jaxpool::test
