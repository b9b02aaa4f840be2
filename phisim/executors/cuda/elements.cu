// What a generated functor calls: reading and writing elements, and summing their squares.

// One tensor of one list. `layout` is null if its elements simply follow each other. Otherwise it
// holds the rank, and then the size and the byte stride of each axis.
struct Tensor {
    char* address;
    const long long* layout;
};

// N elements that move in accesses of 16 bytes, or one element alone.
template <class T, int N>
struct alignas(N > 1 ? 16 : sizeof(T)) Pack {
    T at[N];
};

template <class T, int N>
__device__ inline Pack<T, N>& pack_at(Tensor tensor, long long element) {
    long long offset = element * sizeof(T);
    if (N == 1 && tensor.layout) {
        offset = 0;
#pragma unroll 1
        for (int axis = tensor.layout[0]; axis > 0; --axis) {
            offset += element % tensor.layout[2 * axis - 1] * tensor.layout[2 * axis];
            element /= tensor.layout[2 * axis - 1];
        }
    }
    return *(Pack<T, N>*)(tensor.address + offset);
}

// `scalars` starts with where each one is, and its stride from tensor to tensor: 0 if all share it.
template <class T>
__device__ inline T scalar(const long long* scalars, int number, long long tensor_id) {
    const char* start = (const char*)scalars + scalars[2 * number];
    return *(const T*)(start + scalars[2 * number + 1] * tensor_id);
}

// A bfloat16 is the top half of a float32, rounded to the nearest even.
__device__ inline float from_bfloat16(unsigned short bits) {
    return __uint_as_float((unsigned)bits << 16);
}

__device__ inline unsigned short to_bfloat16(float value) {
    unsigned bits = __float_as_uint(value);
    return (value == value ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000) >> 16;
}

// A sum of squares in three parts, for huge, ordinary and tiny values. Each part is scaled so that
// it can neither overflow nor vanish.
struct Squares {
    Real part[3];

    __device__ void add(Real value) {
        const Real size = fabs(value);
        const Real huge = size > NORM_EDGE ? value * (1 / NORM_SCALE) : 0;
        const Real tiny = size < 1 / NORM_EDGE ? value * NORM_SCALE : 0;
        const Real ordinary = size > NORM_EDGE || size < 1 / NORM_EDGE ? 0 : value;
        part[0] += huge * huge;
        part[1] += ordinary * ordinary;
        part[2] += tiny * tiny;
    }
};
