// Stands in for libcuda.so.1. FAKE_DRIVER holds its version and then its cards, as in "13000 90
// 86".

#include <cstdlib>
#include <iterator>
#include <sstream>
#include <vector>

static std::vector<int> numbers() {
  std::istringstream text(std::getenv("FAKE_DRIVER"));
  return {std::istream_iterator<int>(text), {}};
}

static bool is_initialised = false;
constexpr int kNotInitialised = 3, kMajor = 75;

extern "C" {
int cuDriverGetVersion(int* version) { return *version = numbers()[0], 0; }
int cuInit(unsigned) { return is_initialised = true, 0; }
int cuDeviceGetCount(int* count) {
  return is_initialised ? (*count = numbers().size() - 1, 0) : kNotInitialised;
}
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal + 1, 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return *value = attribute == kMajor ? numbers()[device] / 10 : numbers()[device] % 10, 0;
}
}
