#pragma once

// The log, on standard error. It is spdlog's default logger, behind a light header.

#include <fmt/core.h>

#include <string>

namespace fastnet::log {

enum class Level { trace, debug, info, warning, error };

// Points spdlog's default logger at standard error, so that standard output holds results only.
// Under a launcher, that goes to the launcher's own.
void start(bool under_launcher);
// Drops messages below `level`.
void set_level(Level level);
void write(Level level, const std::string& message);

// Whether a person is watching, in which case there may be a status line.
bool on_terminal();
// Redraws the line below the log. An empty text removes it.
void status(const std::string& text);
// Has another process draw that line, on a terminal that this one cannot see.
void redirect_status(void (*draw)(const std::string& text));

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace fastnet::log
