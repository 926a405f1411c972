#pragma once

#include <functional>
#include <optional>
#include <string>

#include "fastnet/launch/plan.h"

namespace fastnet::launch {

// A running command whose output is read line by line. It has a process group of its own, so that
// Ctrl-C does not reach it.
class Child {
 public:
  using OnLine = std::function<void(const std::string& line)>;

  // `orphan_signal` is what it gets if this process dies.
  Child(const Command& command, int orphan_signal);
  ~Child();  // kills it
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Hands over the lines that have come, and gives the exit status once it has ended. Waits for
  // output for up to `seconds`.
  std::optional<int> poll(const OnLine& out, const OnLine& err, double seconds = 0);
  void signal(int number) const;
  void kill() const;  // with the ranks and logins that it has started

 private:
  class Pipe {
   public:
    Pipe();
    ~Pipe();
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;

    void read_lines(const OnLine& take, bool last);

    int read_end = -1;
    int write_end = -1;

   private:
    std::string unfinished_;
  };

  Pipe out_;
  Pipe err_;
  int pid_ = 0;
  std::optional<int> status_;
};

}  // namespace fastnet::launch
