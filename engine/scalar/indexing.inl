// The index arithmetic of gather and scatter, and the order of sort keys. The CPU and the GPU both use it.

/// Data of (outer, extent, inner) and values of (outer, count, inner).
struct IndexedShape {
  int64_t outer;
  int64_t extent;
  int64_t count;
  int64_t inner;
  /// Of the indices, along the three axes of the values.
  int64_t index_strides[3];
};

/// Where the value at (row, i) of the values, seen as (outer * count, inner), lies in the data; -1 if nowhere.
inline int64_t indexed_offset(const IndexedShape& s, const int64_t* indices, int64_t row, int64_t i) {
  const int64_t outer = row / s.count;
  const int64_t index =
      indices[outer * s.index_strides[0] + row % s.count * s.index_strides[1] + i * s.index_strides[2]];
  return index >= 0 && index < s.extent ? (outer * s.extent + index) * s.inner + i : -1;
}

/// Unsigned integers in the order of the values: both zeros are equal, and NaN is the greatest.
inline uint32_t sort_key(float x) {
  const auto bits = same_bits<uint32_t>(x + 0.0F);
  const uint32_t flip = (0U - (bits >> 31)) | 0x80000000;
  return x != x ? 0xffffffff : bits ^ flip;
}
inline uint64_t sort_key(double x) {
  const auto bits = same_bits<uint64_t>(x + 0.0);
  const uint64_t flip = (0ULL - (bits >> 63)) | 0x8000000000000000;
  return x != x ? 0xffffffffffffffff : bits ^ flip;
}
inline uint64_t sort_key(int64_t x) { return static_cast<uint64_t>(x) ^ 0x8000000000000000; }
