/// Combines the values of a group of threads, always in the same order, and gives each of them the total. A group is
/// those threads of a block whose numbers differ only in the bits from `first` up to `last`, both powers of two.
/// Every thread of the block must call it.
template <class T, class Combine>
inline T reduce_group(T value, unsigned first, unsigned last, Combine combine) {
  const unsigned warp = 32;
  unsigned distance = first;
  for (; distance < last && distance < warp; distance *= 2)
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  if (distance >= last) return value;

  __shared__ T totals[block_threads];
  __syncthreads();  // An earlier call may still be reading them.
  totals[threadIdx.x] = value;
  __syncthreads();
  const unsigned leader = threadIdx.x & ~(last - distance);
  value = totals[leader];
  for (unsigned offset = distance; offset < last; offset += distance) value = combine(value, totals[leader + offset]);
  return value;
}
