#pragma once

// Settings to text and back, for flags and checkpoints alike.

#include <cstdint>
#include <string>

#include "fastnet/core/shape.h"

namespace fastnet {

std::string to_text(const std::string& value);
std::string to_text(bool value);
std::string to_text(int value);
std::string to_text(int64_t value);
std::string to_text(double value);  // with enough digits to come back exactly

// Each throws an InputError that starts with `place`.
void from_text(const std::string& place, const std::string& text, std::string& value);
void from_text(const std::string& place, const std::string& text, bool& value);
void from_text(const std::string& place, const std::string& text, int& value);
void from_text(const std::string& place, const std::string& text, int64_t& value);
void from_text(const std::string& place, const std::string& text, double& value);

// Reads "3x224x224".
Shape parse_shape(const std::string& text);

std::string human_bytes(double bytes);      // "1.5 GiB"
std::string human_seconds(double seconds);  // "2:05", "1:02:05"

}  // namespace fastnet
