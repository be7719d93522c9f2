// Allocators that know how much of their memory was ever in use.
#pragma once

#include "hil/guard.h"
#include "hil/port.h"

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

  // For a tensor, whose bytes kernels are given.
  void *take_guarded(size_t size) {
    if (!size) return take_lasting(0, HIL_ALIGNMENT);
    if (size > free()) return refuse(size);
    lasting_zones_ += kZones;
    auto *room = static_cast<uint8_t *>(take_lasting(size + kZones, HIL_ALIGNMENT));
    if (!room) return nullptr;
    hil_guard(HIL_AREA_UNPLANNED, room + HIL_GUARD_BYTES, size);
    return room + HIL_GUARD_BYTES;
  }

  // A block that leaves no room for zones of its own lies close to the arena's.
  void *take_temporary(size_t size, size_t alignment) {
    if (size > free()) return refuse(size);
    const bool was_counting = hil_counter_pause();
    if (high_ == end_) {
      hil_guards_release(HIL_AREA_TEMPORARY);
      temporary_zones_ = 0;
    }
    const bool guarded = guards_temporaries_ && free() - size >= kZones + alignment;
    const size_t zone = guarded ? HIL_GUARD_BYTES : 0;
    const size_t padding = (high_ - zone - size) & (alignment - 1);
    const uintptr_t block = high_ - zone - size - padding;
    if (guarded) hil_guard(HIL_AREA_TEMPORARY, reinterpret_cast<uint8_t *>(block), size);
    hil_counter_resume(was_counting);
    if (padding > free() - size) return refuse(size);
    high_ = block - zone;
    temporary_zones_ += 2 * zone;
    return grant(block);
  }

  // Not during a load, in which lasting blocks may grow over a temporary's old place.
  void guard_temporaries() { guards_temporaries_ = true; }

  void drop_temporaries() { high_ = end_; }

  bool has_room(size_t size, size_t alignment) const {
    return this->size() && size <= free() && ((high_ - size) & (alignment - 1)) <= free() - size;
  }
  bool holds(const void *block) const {
    return reinterpret_cast<uintptr_t>(block) - start_ < size();
  }
  uint8_t *start() const { return reinterpret_cast<uint8_t *>(start_); }
  size_t size() const { return end_ - start_; }
  size_t free() const { return high_ - low_; }
  size_t peak() const { return peak_; }

private:
  static constexpr size_t kZones = HIL_GUARDED(0);

  void *grant(uintptr_t block) {
    const size_t used = size() - free() - lasting_zones_ - (high_ < end_ ? temporary_zones_ : 0);
    if (used > peak_) peak_ = used;
    return reinterpret_cast<void *>(block);
  }

  void *refuse(size_t wanted) const {
    ET_LOG(Error, "the %s memory is full: %zu more bytes are wanted, and %zu of %zu are free",
           name_, wanted, free(), size());
    return nullptr;
  }

  const char *name_ = "work";
  uintptr_t start_ = 0, end_ = 0, low_ = 0, high_ = 0;
  size_t peak_ = 0, lasting_zones_ = 0, temporary_zones_ = 0;
  bool guards_temporaries_ = false;
};

// One end of an arena, in the form that ExecuTorch takes.
class ArenaEnd final : public executorch::runtime::MemoryAllocator {
public:
  enum Lifetime { Lasting, Temporary };

  ArenaEnd(Arena &arena, Lifetime lifetime)
      : MemoryAllocator(0, nullptr), arena_(&arena), lifetime_(lifetime) {}

  // Temporaries then come from the NPU's scratch, which is sized for the delegate alone. Those of
  // a CPU kernel that it cannot hold still come from this end's own arena.
  void start_running(Arena &scratch) {
    reset();
    scratch_ = &scratch;
    scratch.guard_temporaries();
    arena_->guard_temporaries();
  }

  void *allocate(size_t size, size_t alignment) override {
    if (!isPowerOf2(alignment)) return nullptr;
    if (lifetime_ == Lasting) return arena_->take_lasting(size, alignment);
    const bool fits = scratch_ && scratch_->has_room(size, alignment);
    return (fits ? scratch_ : arena_)->take_temporary(size, alignment);
  }
  void reset() override {
    if (lifetime_ == Lasting) return;
    arena_->drop_temporaries();
    if (scratch_) scratch_->drop_temporaries();
  }
  uint8_t *base_address() const override { return arena_->start(); }
  uint32_t size() const override { return static_cast<uint32_t>(arena_->size()); }
  size_t used_size() const override { return arena_->size() - arena_->free(); }
  size_t free_size() const override { return arena_->free(); }

private:
  Arena *arena_, *scratch_ = nullptr;
  Lifetime lifetime_;
};

// The job's `hil_memory.work`.
inline Arena work;

} // namespace hil
