// Naming a batch's files, drawing its crops and filling in its geometry table. Each twin is beside its caller.
//
// Decoding leaves the caches cold, and then each of the twins' hundred small NumPy calls holds the GIL for longer
// than one of these functions does. Many of those calls also drop it, and have to queue for it again.
#pragma once

#include <cmath>
#include <cstdlib>
#include <string>

#include "resize/arrays.h"

namespace stoker::plans {

// An array of `rows` by `count` values. An axis that is missing, or has one value, is repeated.
template <class T>
class Grid {
 public:
  Grid(nb::handle array, Py_ssize_t rows, Py_ssize_t count) {
    view_.hold(array, PyBUF_STRIDES | (std::is_const_v<T> ? 0 : PyBUF_WRITABLE));
    require(view_.itemsize == sizeof(T) && view_.ndim <= 2, "bad type, or too many axes");
    const Py_ssize_t wanted[] = {rows, count};
    for (int axis = 0, place = 2 - view_.ndim; axis < view_.ndim; ++axis, ++place) {
      require(view_.shape[axis] == wanted[place] || view_.shape[axis] == 1, "the arrays' shapes do not match");
      strides_[place] = view_.shape[axis] == 1 ? 0 : view_.strides[axis];
    }
  }

  T& operator()(Py_ssize_t row, Py_ssize_t i) const {
    return *reinterpret_cast<T*>(static_cast<char*>(view_.buf) + row * strides_[0] + i * strides_[1]);
  }

 private:
  View view_;
  Py_ssize_t strides_[2] = {};
};

constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;

inline uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

inline double chance(uint64_t key, uint64_t number) {
  return double(mix(key + (number + 1) * kGolden) >> 11) * 0x1p-53;
}

inline void keys_at(uint64_t key, int64_t start, int64_t step, nb::handle keys) {
  const Py_ssize_t count = nb::len(keys);
  const Grid<uint64_t> out(keys, 1, count);
  for (Py_ssize_t i = 0; i < count; ++i) out(0, i) = mix(mix(uint64_t(start) + uint64_t(step) * i + kGolden) ^ key);
}

inline void happens(nb::handle given, double probability, nb::handle chosen) {
  const Py_ssize_t count = nb::len(given);
  const Grid<const uint64_t> keys(given, 1, count);
  const Grid<uint8_t> out(chosen, 1, count);
  for (Py_ssize_t i = 0; i < count; ++i) out(0, i) = chance(keys(0, i), 0) < probability;
}

// Writes each picture's top, left, height and width.
inline void random_boxes(nb::handle given_sizes, nb::handle given_keys, double least, double most, double narrowest,
                         double widest, int attempts, nb::handle boxes) {
  const Py_ssize_t count = nb::len(given_keys);
  const Grid<const int64_t> sizes(given_sizes, 2, count);
  const Grid<const uint64_t> keys(given_keys, 1, count);
  const Grid<int64_t> out(boxes, 4, count);
  const double low = std::log(narrowest), high = std::log(widest);
  for (Py_ssize_t i = 0; i < count; ++i) {
    const uint64_t key = keys(0, i);
    const double whole[] = {double(sizes(0, i)), double(sizes(1, i))};
    double box[2];
    bool fits = false;
    for (int attempt = 0; attempt < attempts && !fits; ++attempt) {
      const double area = whole[0] * whole[1] * (least + (most - least) * chance(key, 2 + 2 * attempt));
      const double ratio = std::exp(low + (high - low) * chance(key, 3 + 2 * attempt));
      box[0] = std::rint(std::sqrt(area / ratio));
      box[1] = std::rint(std::sqrt(area * ratio));
      fits = box[0] > 0 && box[0] <= whole[0] && box[1] > 0 && box[1] <= whole[1];
    }
    for (int axis = 0; axis < 2; ++axis) {
      if (!fits) box[axis] = std::max(std::rint(axis ? whole[0] * widest : whole[1] / narrowest), 1.0);
      box[axis] = std::min(box[axis], whole[axis]);
      const double spare = whole[axis] - box[axis];
      out(axis, i) = int64_t(fits ? chance(key, axis) * (spare + 1) : spare / 2);
      out(2 + axis, i) = int64_t(box[axis]);
    }
  }
}

// Calls `change(axis of a picture, its number in a grid, the picture's number, its value in sizes)`.
template <class Change>
void each_axis(nb::handle array, nb::handle given_sizes, Change change) {
  const Table table(array, PyBUF_WRITABLE);
  const Grid<const int64_t> sizes(given_sizes, 2, table.size());
  for (size_t i = 0; i < table.size(); ++i) {
    for (int axis = 0; axis < 2; ++axis) {
      require(sizes(axis, i) == int32_t(sizes(axis, i)), "a side is too long");
      change(axis ? table[i].horizontal : table[i].vertical, axis, i, int32_t(sizes(axis, i)));
    }
  }
}

inline void begin(nb::handle table, nb::handle sizes) {
  each_axis(table, sizes, [](Axis& a, int, size_t, int32_t size) { a = {0, size, 0, size, 0, size, 0, 0, size}; });
}

inline void crop(nb::handle table, nb::handle given_corners, nb::handle sizes) {
  const Grid<const int64_t> corners(given_corners, 2, nb::len(table));
  each_axis(table, sizes, [&](Axis& a, int axis, size_t i, int32_t size) {
    const auto within = [](int64_t value, int64_t most) {
      return int32_t(std::min(std::max<int64_t>(value, 0), most));
    };
    const int64_t first = corners(axis, i) - a.before;
    const int32_t low = within(first, a.extent), high = within(first + size, a.extent);
    a.offset += a.flip ? a.extent - high : low;
    a.extent = high - low;
    a.before = within(-first, size);
    a.total = size;
  });
}

inline void resize(nb::handle table, nb::handle sizes) {
  each_axis(table, sizes,
            [](Axis& a, int, size_t, int32_t size) { a = {a.offset, a.extent, a.flip, size, 0, size, 0, 0, size}; });
}

inline void flip(nb::handle array, bool horizontal, nb::handle given) {
  const Table table(array, PyBUF_WRITABLE);
  const Grid<const uint8_t> chosen(given, 1, table.size());
  for (size_t i = 0; i < table.size(); ++i) {
    Axis& a = horizontal ? table[i].horizontal : table[i].vertical;
    if (chosen(0, i)) a.flip ^= 1, a.before = a.total - a.extent - a.before;
  }
}

inline bool is_padded(nb::handle array) {
  const Table table(array);
  for (size_t i = 0; i < table.size(); ++i) {
    const auto& [down, across] = table[i];
    if (down.extent != down.total || across.extent != across.total) return true;
  }
  return false;
}

// False for other text, whose bytes depend on the file system's encoding.
inline bool append_ascii(std::string& to, nb::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (!bytes) PyErr_Clear();
  if (!bytes || size != PyUnicode_GetLength(text.ptr())) return false;
  to.append(bytes, size);
  return true;
}

// `before`, a folder's prefix and a name, for each of some rows of a `FileNames`.
inline nb::list paths(nb::handle given_rows, nb::handle given_names, nb::handle given_zeros, nb::handle given_ends,
                      const nb::list& prefixes, const nb::str& before) {
  const Py_ssize_t count = nb::len(given_rows), files = nb::len(given_zeros), folders = nb::len(given_ends);
  const Grid<const int64_t> rows(given_rows, 1, count), zeros(given_zeros, 1, files), ends(given_ends, 1, folders);
  View names;
  names.hold(given_names, PyBUF_SIMPLE);
  const auto owned = [](PyObject* made) { return made ? nb::steal(made) : throw nb::python_error(); };
  nb::list paths;
  std::string path;
  for (Py_ssize_t i = 0; i < count; ++i) {
    const int64_t row = rows(0, i);
    if (row < 0 || row >= files) throw nb::index_error("there is no such file");
    const int64_t start = row ? zeros(0, row - 1) + 1 : 0, stop = zeros(0, row);
    require(0 <= start && start <= stop && stop < names.len, "the names do not match their ends");
    Py_ssize_t folder = 0;
    for (Py_ssize_t last = folders; folder < last;) {
      const Py_ssize_t middle = (folder + last) / 2;
      ends(0, middle) <= row ? folder = middle + 1 : last = middle;
    }
    require(size_t(folder) < prefixes.size(), "a file is in no folder");
    const auto decoded = [&] {
      path.append(static_cast<char*>(names.buf) + start, stop - start);
      return owned(PyUnicode_DecodeFSDefaultAndSize(path.data(), path.size()));
    };
    // Where it can be put together in bytes, a path is the only object that is made for its file.
    path.clear();
    if (append_ascii(path, before) && append_ascii(path, prefixes[folder])) {
      paths.append(decoded());
    } else {
      path.clear();
      paths.append(before + prefixes[folder] + decoded());
    }
  }
  return paths;
}

// `os.environ.get` takes four Python calls and two exceptions to say that a setting is missing.
inline nb::object setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? nb::steal(PyUnicode_DecodeFSDefault(value)) : nb::none();
}

inline void bind(nb::module_ module) {
  module.def("keys_at", &keys_at).def("happens", &happens).def("random_boxes", &random_boxes);
  module.def("begin", &begin).def("crop", &crop).def("resize", &resize).def("flip", &flip);
  module.def("is_padded", &is_padded).def("paths", &paths).def("setting", &setting);
}

}  // namespace stoker::plans
