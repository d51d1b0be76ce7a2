// NumPy's arrays, through the buffer protocol, which holds the GIL for much less long than nb::ndarray.
#pragma once

#include <vector>

#include "bindings.h"
#include "resize/resampler.h"

namespace stoker {

// An array's memory. It is released with the GIL held.
struct View : Py_buffer {
  View() : Py_buffer{} {}
  View(const View&) = delete;
  ~View() { PyBuffer_Release(this); }
  void hold(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), this, flags)) throw nb::python_error();
  }
};

// Arrays of three axes: a list of them, or one array of four axes, which costs nothing for each.
class Arrays {
 public:
  static constexpr int kToRead = PyBUF_STRIDES, kToWrite = PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE;

  struct One {
    void* buf;
    Py_ssize_t itemsize;
    const Py_ssize_t *shape, *strides;
  };

  Arrays(nb::handle arrays, int flags)
      : stacked_(!nb::isinstance<nb::list>(arrays)), views_(stacked_ ? 1 : nb::len(arrays)) {
    for (size_t i = 0; i < views_.size(); ++i) {
      views_[i].hold(stacked_ ? nb::borrow(arrays) : arrays[i], flags);
      require(views_[i].ndim == 3 + stacked_, "a picture has three axes");
    }
  }

  size_t size() const { return stacked_ ? views_[0].shape[0] : views_.size(); }

  One operator[](size_t index) const {
    const View& view = views_[stacked_ ? 0 : index];
    char* data = static_cast<char*>(view.buf) + (stacked_ ? Py_ssize_t(index) * view.strides[0] : 0);
    return {data, view.itemsize, view.shape + stacked_, view.strides + stacked_};
  }

  Picture picture(size_t index) const {
    const auto [data, itemsize, shape, strides] = (*this)[index];
    require(itemsize == 1 && std::max({shape[0], shape[1], shape[2]}) <= INT32_MAX, "a source is a uint8 picture");
    const auto* pixels = static_cast<const uint8_t*>(data);
    return {pixels, int(shape[0]), int(shape[1]), int(shape[2]), strides[0], strides[1], strides[2]};
  }

 private:
  bool stacked_;
  std::vector<View> views_;
};

// A contiguous geometry table, shaped (picture, axis, field).
class Table {
 public:
  explicit Table(nb::handle array, int flags = 0) {
    static_assert(sizeof(Geometry) == 2 * 9 * sizeof(int32_t));
    view_.hold(array, PyBUF_C_CONTIGUOUS | flags);
    require(view_.ndim == 3 && view_.shape[1] == 2 && view_.shape[2] == 9 && view_.itemsize == sizeof(int32_t),
            "a geometry table is int32, shaped (pictures, 2, 9)");
  }

  size_t size() const { return view_.shape[0]; }
  Geometry& operator[](size_t picture) const { return static_cast<Geometry*>(view_.buf)[picture]; }

 private:
  View view_;
};

}  // namespace stoker
