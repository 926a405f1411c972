#pragma once

// Remembers on disk which kernel was fastest for a problem, in a small file per problem.
// Losing the cache costs only time, so a missing, damaged or unwritable one is never an error.

#include <optional>
#include <string>

namespace fastnet {

struct TuningChoice {
  size_t index = 0;  // among the candidates
  std::string name;  // to check that the index still means the same
};

class TuningCache {
 public:
  // Keeps others who ask for the same `subject` waiting for as long as it lives.
  class Turn {
   public:
    explicit Turn(const std::string& lock_path, const std::string& subject = "", bool wait = true);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    bool is_taken() const { return taken_; }  // by another, who did not let go in time

   private:
    int descriptor_;
    bool taken_ = false;
  };

  // $FASTNET_CACHE_DIR, or else fastnet in $XDG_CACHE_HOME or ~/.cache. Empty if none is set.
  static std::string default_directory();

  explicit TuningCache(std::string problem, std::string directory = default_directory());

  std::optional<TuningChoice> find() const;
  void store(const TuningChoice& choice) const;
  // Among the processes of this host that share the cache: the turn at all of it, at one GPU, and
  // at this problem.
  Turn wait_for_turn() const { return Turn(lock_path()); }
  Turn wait_for_gpu(const std::string& uuid) const { return Turn(lock_path(), uuid); }
  Turn claim(bool wait) const { return Turn(lock_path(), problem_, wait); }

 private:
  std::string path() const;
  std::string lock_path() const;

  std::string problem_;
  std::string directory_;
};

}  // namespace fastnet
