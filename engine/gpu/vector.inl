/// Neighbouring elements that a GPU loads or stores with one instruction.
template <class T, int lanes>
struct alignas(sizeof(T) * lanes < 16 ? sizeof(T) * lanes : 16) Vector {
  T lane[lanes];
};
