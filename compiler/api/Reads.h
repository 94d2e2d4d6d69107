#pragma once

#include "compiler/api/Memory.h"

namespace solder::detail {

class Value;

/// What some memory held when an op was recorded. All reads are listed process-wide, so that a
/// write can save their old contents.
class Read {
public:
  Read(StoredRef stored, std::weak_ptr<Value> value);
  Read(const Read &) = delete;
  Read &operator=(const Read &) = delete;
  ~Read();

  StoredRef source() const;
  /// Gives the earlier source.
  StoredRef redirect(StoredRef source);

  /// The latest slice that was taken of its value. `Value::mutex` guards it.
  std::weak_ptr<Value> slice;

  /// The values that read from the address ranges of the stored tensors `written`.
  static std::vector<std::shared_ptr<Value>> of(Tensors written);

private:
  friend class ReadList;

  // All guarded by the list's mutex.
  StoredRef stored;
  std::weak_ptr<Value> value;
  Read **link = nullptr, *next = nullptr;
  bool isIndexed = false;
};

} // namespace solder::detail
