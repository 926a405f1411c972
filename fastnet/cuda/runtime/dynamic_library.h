#pragma once

#include <dlfcn.h>

#include <string>

namespace fastnet::cuda {

// A library that fastnet can do without. It stays loaded until the process ends.
class DynamicLibrary {
 public:
  explicit DynamicLibrary(const std::string& file)
      : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {}

  // Whether it was found, with every function asked for so far.
  bool usable() const { return handle_ != nullptr && !lacks_function_; }

  template <class Function>
  Function* find(const char* name) {
    void* function = handle_ != nullptr ? dlsym(handle_, name) : nullptr;
    lacks_function_ |= function == nullptr;
    return reinterpret_cast<Function*>(function);
  }

 private:
  void* handle_;
  bool lacks_function_ = false;
};

// Declares a member that points to the function of that name in the struct's `library`.
#define FASTNET_IMPORT(name) decltype(::name)* name = library.find<decltype(::name)>(#name)

}  // namespace fastnet::cuda
