// The released headers of device code.

#include "uses.cpp"
