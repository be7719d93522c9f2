// Allocators that know how much of their memory was ever in use.
#pragma once

#include "hil/runtime.h"

#include <executorch/runtime/core/memory_allocator.h>

namespace hil {

// Lasting blocks grow up from the start and temporaries grow down from the end, so neither needs a
// share fixed in advance.
class Arena {
public:
  constexpr Arena() = default;
  Arena(const char *name, hil_span memory)
      : name_(name), start_(reinterpret_cast<uintptr_t>(memory.data)), end_(start_ + memory.size),
        low_(start_), high_(end_) {}

  void *take_lasting(size_t size, size_t alignment) {
    const size_t padding = -low_ & (alignment - 1);
    if (size > free() || padding > free() - size) return refuse(size);
    const uintptr_t block = low_ + padding;
    low_ = block + size;
    return grant(block);
  }

  void *take_temporary(size_t size, size_t alignment) {
    const size_t padding = (high_ - size) & (alignment - 1);
    if (size > free() || padding > free() - size) return refuse(size);
    high_ -= size + padding;
    return grant(high_);
  }

  void drop_temporaries() { high_ = end_; }

  bool holds(const void *block) const {
    return reinterpret_cast<uintptr_t>(block) - start_ < size();
  }
  uint8_t *start() const { return reinterpret_cast<uint8_t *>(start_); }
  size_t size() const { return end_ - start_; }
  size_t free() const { return high_ - low_; }
  size_t peak() const { return peak_; }

private:
  void *grant(uintptr_t block) {
    if (size() - free() > peak_) peak_ = size() - free();
    return reinterpret_cast<void *>(block);
  }

  void *refuse(size_t wanted) const {
    ET_LOG(Error, "the %s memory is full: %zu more bytes are wanted, and %zu of %zu are free",
           name_, wanted, free(), size());
    return nullptr;
  }

  const char *name_ = "work";
  uintptr_t start_ = 0, end_ = 0, low_ = 0, high_ = 0;
  size_t peak_ = 0;
};

// One end of an arena, in the form that ExecuTorch takes.
class ArenaEnd final : public executorch::runtime::MemoryAllocator {
public:
  enum Lifetime { Lasting, Temporary };

  ArenaEnd(Arena &arena, Lifetime lifetime)
      : MemoryAllocator(0, nullptr), arena_(&arena), lifetime_(lifetime) {}

  void move_to(Arena &arena) {
    reset();
    arena_ = &arena;
  }

  void *allocate(size_t size, size_t alignment) override {
    if (!isPowerOf2(alignment)) return nullptr;
    return lifetime_ == Lasting ? arena_->take_lasting(size, alignment)
                                : arena_->take_temporary(size, alignment);
  }
  void reset() override {
    if (lifetime_ == Temporary) arena_->drop_temporaries();
  }
  uint8_t *base_address() const override { return arena_->start(); }
  uint32_t size() const override { return static_cast<uint32_t>(arena_->size()); }
  size_t used_size() const override { return arena_->size() - arena_->free(); }
  size_t free_size() const override { return arena_->free(); }

private:
  Arena *arena_;
  Lifetime lifetime_;
};

// The loaded method's `hil_memory.work`.
inline Arena work;

} // namespace hil
