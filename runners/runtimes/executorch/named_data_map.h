// Serves a program's .ptd files from where they lie. ExecuTorch's FlatTensorDataMap is not part of
// a bare-metal build.
#pragma once

#include "hil/named_data.h"

#include <executorch/runtime/core/named_data_map.h>

namespace hil {

class DataMap final : public executorch::runtime::NamedDataMap {
  using Error = executorch::runtime::Error;
  using Buffer = executorch::runtime::FreeableBuffer;
  using Layout = executorch::runtime::TensorLayout;
  template <typename T> using Result = executorch::runtime::Result<T>;

public:
  explicit DataMap(hil_span data) : data_(data) {}

  Result<const Layout> get_tensor_layout(std::string_view key) const override {
    const hil_named *entry = find(key);
    if (!entry || entry->dtype < 0) return Error::NotFound;
    const auto *sizes = reinterpret_cast<const int32_t *>(data_.data + entry->sizes);
    const auto *dim_order = reinterpret_cast<const uint8_t *>(sizes + entry->rank);
    return Layout::create({sizes, entry->rank}, {dim_order, entry->rank},
                          static_cast<executorch::aten::ScalarType>(entry->dtype));
  }

  Result<Buffer> get_data(std::string_view key) const override {
    const hil_named *entry = find(key);
    if (!entry) return Error::NotFound;
    return Buffer(data_.data + entry->bytes, entry->size, nullptr);
  }

  Error load_data_into(std::string_view key, void *buffer, size_t size) const override {
    const hil_named *entry = find(key);
    if (!entry) return Error::NotFound;
    if (size > entry->size) return Error::InvalidArgument;
    memcpy(buffer, data_.data + entry->bytes, size);
    return Error::Ok;
  }

  Result<uint32_t> get_num_keys() const override { return hil_named_count(data_); }

  Result<const char *> get_key(uint32_t index) const override {
    if (index >= hil_named_count(data_)) return Error::InvalidArgument;
    return reinterpret_cast<const char *>(data_.data + hil_named_at(data_, index)->key);
  }

private:
  const hil_named *find(std::string_view key) const {
    return hil_named_find(data_, key.data(), key.size());
  }

  hil_span data_;
};

} // namespace hil
