#pragma once

#include <cstdint>
#include <random>

/// Numbers that are hard to guess by accident. They are no secrets.
namespace hookgate {

inline uint64_t random_seed() {
    std::random_device device;
    return uint64_t{device()} << 32U | device();
}

/// SplitMix64's finaliser. No two numbers give the same result.
constexpr uint64_t scrambled(uint64_t number) {
    number = (number ^ (number >> 30U)) * 0xbf58476d1ce4e5b9;
    number = (number ^ (number >> 27U)) * 0x94d049bb133111eb;
    return number ^ (number >> 31U);
}

}  // namespace hookgate
