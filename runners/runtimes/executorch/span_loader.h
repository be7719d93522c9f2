// Serves a .pte from where it lies. ExecuTorch's BufferDataLoader would do, but a bare-metal build
// does not install its header.
#pragma once

#include "hil/runtime.h"

#include <executorch/runtime/core/data_loader.h>

#include <string.h>

namespace hil {

class SpanLoader final : public executorch::runtime::DataLoader {
  using Error = executorch::runtime::Error;
  using Buffer = executorch::runtime::FreeableBuffer;
  template <typename T> using Result = executorch::runtime::Result<T>;

public:
  explicit SpanLoader(hil_span program) : program_(program) {}

  Result<Buffer> load(size_t offset, size_t size, const SegmentInfo &) const override {
    if (!holds(offset, size)) return Error::InvalidProgram;
    return Buffer(program_.data + offset, size, nullptr);
  }

  Error load_into(size_t offset, size_t size, const SegmentInfo &, void *buffer) const override {
    if (!holds(offset, size)) return Error::InvalidProgram;
    memcpy(buffer, program_.data + offset, size);
    return Error::Ok;
  }

  Result<size_t> size() const override { return program_.size; }

private:
  bool holds(size_t offset, size_t size) const {
    if (offset <= program_.size && size <= program_.size - offset) return true;
    ET_LOG(Error, "%zu bytes at %zu lie outside the .pte's %zu", size, offset, program_.size);
    return false;
  }

  hil_span program_;
};

} // namespace hil
