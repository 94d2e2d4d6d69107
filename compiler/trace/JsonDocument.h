#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace solder::trace {

/// JSON from a file that may be damaged. Unlike `json::parse`, it refuses what would overflow the
/// stack, and survives running out of memory. Comments are allowed.
class JsonDocument {
public:
  /// Whether to refuse what JSON would silently lose: a repeated key, or an integer's low digits.
  enum class Losses : uint8_t { refuse, accept };

  /// Throws `Error`, whose message speaks of the text as `subject`, such as "the trace".
  JsonDocument(std::string_view text, std::string_view subject, Losses losses);
  JsonDocument(const JsonDocument &) = delete;
  JsonDocument &operator=(const JsonDocument &) = delete;
  ~JsonDocument();

  const nlohmann::json &root() const { return value; }

private:
  nlohmann::json value;
};

} // namespace solder::trace
