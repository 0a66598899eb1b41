/// Neighbouring elements that a GPU loads or stores with one instruction. The CPU's tensors need not be aligned.
template <class T, int lanes>
struct Vector {
#ifdef __CUDACC__
  alignas(sizeof(T) * lanes < 16 ? sizeof(T) * lanes : 16)
#endif
      T lane[lanes];
};
