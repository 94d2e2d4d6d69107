#pragma once

// A compact binary form for plans and cache keys. One `fields(archive, value)` function for each
// struct serves both writing and reading, so the two can't drift apart.
//
// An integer, boolean or enumerator is a zigzag LEB128 number. A string or list is its length and
// then its items. A formula is 0 and a number, or 1 and its text. A struct is each of its fields
// that isn't zero or empty, behind its number in the struct's list, and then 0. So a list can grow
// at its end: earlier files lack the new field, and earlier readers refuse only files that use it.

#include "runtime/Plan.h"

#include <limits>

namespace solder::runtime {

/// Catches damage, not forgery.
uint64_t checksumOf(std::string_view bytes);

class Writer {
public:
  template <typename... Values> Writer &operator()(const Values &...values) {
    (write(values), ...);
    return *this;
  }

  std::string bytes;

private:
  /// What `fields` is given for one struct.
  class Fields {
  public:
    explicit Fields(Writer &writer) : writer(writer) {}

    template <typename... Values> Fields &operator()(const Values &...values) {
      (field(values), ...);
      return *this;
    }
    template <typename Enum> void choice(Enum value, Enum /*last*/) { field(int64_t(value)); }
    template <typename... Values> void added(const Values &...values) { (*this)(values...); }

  private:
    template <typename T> void field(const T &value) {
      ++number;
      if (!isBlank(value))
        writer(number, value);
    }

    Writer &writer;
    int number = 0;
  };

  template <typename T> static bool isBlank(const T &value) {
    if constexpr (requires { value.empty(); })
      return value.empty();
    else if constexpr (std::is_integral_v<T> || std::is_same_v<T, Formula>)
      return value == T(0);
    else
      return false;
  }

  void write(int64_t value);
  void write(const std::string &text);
  void write(const Formula &formula);
  template <typename T> void write(const std::vector<T> &items) {
    write(int64_t(items.size()));
    for (const T &item : items)
      write(item);
  }
  template <typename T> void write(const T &value) {
    if constexpr (std::is_integral_v<T>) {
      write(int64_t(value));
    } else {
      Fields list(*this);
      fields(list, const_cast<T &>(value));
      write(int64_t(0));
    }
  }
};

/// Throws `Error` for bytes that `Writer` could not have written.
class Reader {
public:
  /// In version 1 of the plan file a struct is all the fields that it had then, without numbers.
  enum class Structs : uint8_t { numbered, positional };
  explicit Reader(std::string_view bytes, Structs structs = Structs::numbered)
      : rest(bytes), structs(structs) {}

  template <typename... Values> Reader &operator()(Values &...values) {
    (read(values), ...);
    return *this;
  }
  void expectEnd() const;

private:
  class Fields {
  public:
    explicit Fields(Reader &reader) : reader(reader) { advance(); }

    template <typename... Values> Fields &operator()(Values &...values) {
      (field(values), ...);
      return *this;
    }
    template <typename Enum> void choice(Enum &value, Enum last) {
      uint8_t code = 0;
      field(code);
      if (code > uint8_t(last))
        refuseUnknown("a dtype, or a kind of code or argument,");
      value = Enum(code);
    }
    /// The fields that came after version 1.
    template <typename... Values> void added(Values &...values) {
      if (reader.structs == Structs::numbered)
        (*this)(values...);
      else
        ((values = Values()), ...);
    }
    void expectEnd() const;

  private:
    template <typename T> void field(T &value) {
      value = T();
      if (++number != next && reader.structs == Structs::numbered)
        return;
      reader.read(value);
      advance();
    }
    void advance();

    Reader &reader;
    /// That of the field last asked for, and of the next one in the bytes, or 0 at their end.
    int64_t number = 0, next = 0;
  };

  [[noreturn]] static void refuseUnknown(const std::string &what);
  int64_t number(int64_t low, int64_t high);
  /// Every item takes at least a byte, which bounds what a damaged length can allocate.
  size_t length();
  void read(std::string &text);
  void read(Formula &formula);
  template <typename T> void read(std::vector<T> &items) {
    items.clear();
    for (size_t left = length(); left > 0; --left)
      read(items.emplace_back());
  }
  template <typename T> void read(T &value) {
    if constexpr (std::is_integral_v<T>) {
      value = T(number(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else {
      Fields list(*this);
      fields(list, value);
      list.expectEnd();
    }
  }

  std::string_view rest;
  Structs structs;
};

// These lists are the plan file. A new field goes at the end of its list, in `added`, and must mean
// "as before" when it is zero or empty. A new enumerator goes at the end of its enumeration.

template <typename Archive> void fields(Archive &archive, Parameter &parameter) {
  archive(parameter.name).choice(parameter.dtype, DType(kDTypes.size() - 1));
  archive(parameter.shape, parameter.isScalar);
}
template <typename Archive> void fields(Archive &archive, SizeCheck &check) {
  archive(check.lhs).choice(check.relation, SizeCheck::Relation::atLeast);
  archive(check.rhs, check.message);
}
template <typename Archive> void fields(Archive &archive, Signature &signature) {
  archive(signature.symbols, signature.inputs, signature.outputs, signature.checks);
}
template <typename Archive> void fields(Archive &archive, Target &target) {
  archive.choice(target.kind, Target::Kind::cpu);
  archive(target.model, target.computeCapability, target.multiprocessors,
          target.threadsPerMultiprocessor, target.sharedBytesPerMultiprocessor,
          target.sharedBytesPerBlock, target.l2Bytes, target.maxClusterBlocks,
          target.hasCooperativeLaunch, target.hostFeatures);
}
template <typename Archive> void fields(Archive &archive, Layout &layout) {
  archive(layout.strides, layout.alignment);
}
template <typename Archive> void fields(Archive &archive, Overlap &overlap) {
  archive(overlap.output, overlap.input, overlap.isExact);
}
template <typename Archive> void fields(Archive &archive, Arrangement &arrangement) {
  archive(arrangement.inputs, arrangement.outputs, arrangement.overlaps);
}
template <typename Archive> void fields(Archive &archive, Module &module) {
  archive.choice(module.format, Module::Format::hostImage);
  archive(module.bytes).added(module.isForOneArchitecture);
}
template <typename Archive> void fields(Archive &archive, Workspace &workspace) {
  archive(workspace.bytes, workspace.isZeroed, workspace.firstLaunch, workspace.lastLaunch);
}
template <typename Archive> void fields(Archive &archive, Argument &argument) {
  archive.choice(argument.kind, Argument::Kind::site);
  archive(argument.index, argument.size);
}
template <typename Archive> void fields(Archive &archive, TileMap &map) {
  archive(map.buffer, map.numbers, map.axes, map.elementBytes, map.lines).added(map.isTf32);
}
template <typename Archive> void fields(Archive &archive, Launch &launch) {
  archive(launch.module, launch.entry, launch.arguments, launch.blocks, launch.threads,
          launch.clusterBlocks, launch.sharedBytes, launch.isCooperative)
      .added(launch.mayOverlap, launch.busyThreads, launch.label, launch.tileMaps);
}
template <typename Archive> void fields(Archive &archive, Site &site) {
  archive(site.node, site.text);
}
template <typename Archive> void fields(Archive &archive, Plan &plan) {
  archive(plan.target, plan.signature, plan.arrangement, plan.guards, plan.modules, plan.workspaces,
          plan.launches)
      .added(plan.sites);
}

/// `payload` behind a header: the 8 bytes of `magic`, then the version in 4 bytes and the payload's
/// checksum in 8, both little-endian.
std::string seal(std::string_view magic, uint32_t version, std::string_view payload);
/// The payload of what `seal` made, with a version from 1 to `newestVersion`. Throws `Error`.
std::string_view unseal(std::string_view magic, uint32_t newestVersion, std::string_view bytes);
/// The version in a header that `unseal` has accepted.
uint32_t versionOf(std::string_view bytes);

} // namespace solder::runtime
