// One thread for each value. It follows engine/scalar/indexing.inl.

template <class Bits>
inline void gather_element(int64_t index, const IndexedShape& s, const Bits* data, const int64_t* indices,
                           Bits* result) {
  const int64_t source = indexed_offset(s, indices, index / s.inner, index % s.inner);
  result[index] = source >= 0 ? data[source] : 0;
}

#ifdef __CUDA_ARCH__
template <class T>
inline void add_atomically(T* total, T value) {
  atomicAdd(total, value);
}
inline void add_atomically(int64_t* total, int64_t value) {
  atomicAdd(reinterpret_cast<uint64_t*>(total), static_cast<uint64_t>(value));
}
#else
template <class T>
inline void add_atomically(T* total, T value) {
#pragma omp atomic
  *total += value;
}
#endif

template <class T>
inline void scatter_element(int64_t index, const IndexedShape& s, const T* values, const int64_t* indices, T* result) {
  const int64_t target = indexed_offset(s, indices, index / s.inner, index % s.inner);
  if (target >= 0) add_atomically(result + target, values[index]);
}

struct KeyOrder {
  uint64_t flip;
};

template <class T>
inline void write_sort_key(int64_t index, const KeyOrder& order, const T* values, uint64_t* keys) {
  keys[index] = sort_key(values[index]) ^ order.flip;
}
