// stoker.kernels._native: checks what Python passes, and runs the kernels without the GIL.
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "bindings.h"
#include "files.h"
#include "guard.h"
#include "jpeg/decoder.h"
#include "resize/floats.h"
#include "resize/plans.h"

namespace stoker {
namespace {

// The bytes of float32 values, which cost less to pass than a list or an array.
using Floats = nb::bytes;

Bytes view_of(const nb::bytes& bytes) { return {static_cast<const uint8_t*>(bytes.data()), bytes.size()}; }

// The bytes of a path or a content, which `owner` keeps alive. An ASCII path is not copied.
Bytes hold_bytes(nb::handle item, nb::object& owner) {
  const bool is_text = PyUnicode_Check(item.ptr());
  Py_ssize_t size = 0;
  const char* text = is_text ? PyUnicode_AsUTF8AndSize(item.ptr(), &size) : nullptr;
  if (text && size == PyUnicode_GetLength(item.ptr())) {
    owner = nb::borrow(item);
    return {reinterpret_cast<const uint8_t*>(text), size_t(size)};
  }
  PyErr_Clear();
  owner = nb::steal(is_text ? PyUnicode_EncodeFSDefault(item.ptr()) : PyObject_Bytes(item.ptr()));
  if (!owner.is_valid()) throw nb::python_error();
  return view_of(nb::borrow<nb::bytes>(owner));
}

// Copies contiguous arrays end to end.
void join(const nb::list& arrays, const nb::object& array) {
  View out;
  out.hold(array, Arrays::kToWrite);
  std::vector<View> parts(arrays.size());
  Py_ssize_t size = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].hold(arrays[i], PyBUF_C_CONTIGUOUS);
    size += parts[i].len;
  }
  require(size == out.len, "the output's size does not match its parts");
  without_gil([&] {
    char* next = static_cast<char*>(out.buf);
    for (const View& part : parts) next = std::copy_n(static_cast<const char*>(part.buf), part.len, next);
  });
}

// Either no values, or `count` of them.
const float* floats(const Floats& values, size_t count) {
  require(!values.size() || values.size() == count * sizeof(float), "the tone does not match the output's channels");
  return values.size() ? static_cast<const float*>(values.data()) : nullptr;
}

// One call's geometry and outputs, checked against each other.
struct Request {
  Table table;
  Arrays outs;
  int filter;
  const Floats &scale, &bias, &lookup;
  bool channels_first;

  void check(size_t pictures) const {
    require(table.size() == pictures && outs.size() == pictures, "each picture needs a geometry and an output");
    require(filter >= 0 && filter <= int(Filter::kLanczos), "bad filter");
  }

  Geometry geometry(size_t picture, int height, int width) const {
    const Geometry geometry = table[picture];
    require(geometry.vertical.fits(height) && geometry.horizontal.fits(width), "the geometry does not fit its picture");
    return geometry;
  }

  Output output(size_t picture, const Geometry& geometry) const {
    const Arrays::One out = outs[picture];
    const Py_ssize_t channels = out.shape[channels_first ? 0 : 2];
    require(out.shape[channels_first] == geometry.vertical.total &&
                out.shape[channels_first + 1] == geometry.horizontal.total && channels >= 1 && channels <= 4,
            "the output's shape does not match its geometry");
    const Output output{out.buf,
                        int(channels),
                        channels_first,
                        floats(scale, channels),
                        floats(bias, channels),
                        floats(lookup, 256 * channels)};
    require(
        !output.scale == !output.bias && size_t(out.itemsize) == (output.scale || output.lookup ? sizeof(float) : 1),
        "the output's type does not match its tone");
    return output;
  }
};

const Kernels& kernels_named(const std::string& name) {
  for (const Kernels* kernels : available_kernels()) {
    if (name == kernels->name) return *kernels;
  }
  throw std::invalid_argument("this processor cannot run the " + name + " kernels");
}

// Scratch memory and the files last opened, for one thread.
class Engine {
 public:
  // `index` gives the Index to use, or None. It is asked only once a file is worth it.
  Engine(const std::string& name, nb::callable index)
      : kernels_(kernels_named(name)), resampler_(kernels_), decoder_(kernels_), index_(std::move(index)) {}

  size_t marked() const { return decoder_.marked; }

  void render_arrays(nb::handle arrays, nb::handle table, nb::handle outs, int filter, const Floats& scale,
                     const Floats& bias, const Floats& lookup, bool channels_first) {
    const Request request{Table(table), {outs, Arrays::kToWrite}, filter, scale, bias, lookup, channels_first};
    const Arrays sources(arrays, Arrays::kToRead);
    request.check(sources.size());
    without_gil([&] {
      for (size_t i = 0; i < sources.size(); ++i) {
        const Picture picture = sources.picture(i);
        const Geometry geometry = request.geometry(i, picture.height, picture.width);
        const Output output = request.output(i, geometry);
        require(output.channels == picture.channels, "the output's channels do not match its picture");
        resampler_.render(picture, geometry, Filter(filter), output);
      }
    });
  }

  // Resizes the part of one axis from `first` to `last` to the size that `out` has there. Rows may lie apart.
  void resize_floats(const nb::ndarray<const float, nb::ndim<3>, nb::device::cpu>& source, int axis, double first,
                     double last, int filter,
                     const nb::ndarray<float, nb::ndim<3>, nb::c_contig, nb::device::cpu>& out) const {
    require((axis == 0 || axis == 1) && filter >= int(Filter::kBilinear) && filter <= int(Filter::kLanczos),
            "bad axis or filter");
    require(0 <= first && first < last && last <= source.shape(axis) && out.shape(axis) > 0,
            "the span does not fit its picture");
    require(out.shape(!axis) == source.shape(!axis) && out.shape(2) == source.shape(2),
            "the output's shape does not match its picture");
    const size_t depth = source.shape(2), row = source.shape(1) * depth;
    require((depth == 1 || source.stride(2) == 1) && (source.shape(1) == 1 || source.stride(1) == int64_t(depth)) &&
                (source.shape(0) == 1 || source.stride(0) >= int64_t(row)),
            "each row must be in one piece");
    const size_t pitch = source.shape(0) == 1 ? row : source.stride(0);
    const int length = int(source.shape(axis));
    const Runs runs = axis ? Runs{source.shape(0), length, depth, pitch, depth} : Runs{1, length, row, 0, pitch};
    without_gil([&] {
      stoker::resize_floats(kernels_, source.data(), runs, first, last, int(out.shape(axis)), Filter(filter),
                            out.data());
    });
  }

  // Takes as many of the paths or contents as fit the budget, and at least one. Gives each one's upright
  // height, width and channels, or zeros if the decoder does not take it. Without `turn`, EXIF is ignored.
  std::vector<int> open(const nb::list& given, bool are_paths, size_t budget, uint64_t pixel_limit, bool turn) {
    std::vector<Bytes> views;
    std::vector<nb::object> items;
    views.reserve(given.size()), items.reserve(given.size());
    for (nb::handle item : given) views.push_back(hold_bytes(item, items.emplace_back()));
    std::vector<int> found;
    without_gil([&] {
      files_.reset(budget);
      headers_.clear();
      for (const Bytes view : views) {
        if (!(are_paths ? files_.read(reinterpret_cast<const char*>(view.data)) : files_.copy(view))) break;
        headers_.push_back(parse_header(files_[headers_.size()], pixel_limit));
        if (!turn && headers_.back()) headers_.back()->orientation = 1;
        const Header header = headers_.back().value_or(Header{});
        found.insert(found.end(), {header.upright_height(), header.upright_width(), header.channels});
      }
    });
    return found;
  }

  nb::bytes content(size_t slot) const { return nb::bytes(files_[slot].data, files_[slot].size); }

  // Gives the pictures whose streams proved irregular, and the seconds of each stage. `reductions` may be empty.
  std::pair<std::vector<size_t>, std::array<double, kStages>> render_jpegs(
      const std::vector<size_t>& slots, const std::vector<int>& reductions, nb::handle table, nb::handle outs,
      int filter, const Floats& scale, const Floats& bias, const Floats& lookup, bool channels_first, bool is_indexed) {
    const Request request{Table(table), {outs, Arrays::kToWrite}, filter, scale, bias, lookup, channels_first};
    request.check(slots.size());
    loaded_.reset();
    const auto is_worth_it = [&](size_t slot) { return Decoder::is_worth_marking(headers_.at(slot).value()); };
    const auto [index, held] = index_if(is_indexed && std::any_of(slots.begin(), slots.end(), is_worth_it));
    std::vector<size_t> irregular;
    Stopwatch clock;
    without_gil([&, index = index] {
      for (size_t i = 0; i < slots.size(); ++i) {
        const int reduction = reductions.empty() ? 1 : reductions.at(i);
        if (!render(headers_.at(slots[i]).value(), request, i, reduction, clock, index)) irregular.push_back(i);
      }
    });
    return {irregular, clock.seconds};
  }

  // The stored height, width and channels of a JPEG that the decoder takes, if it has no marker out of place.
  std::optional<std::array<int, 3>> whole_jpeg(const nb::bytes& content) {
    const std::optional<Header> header = parse_header(view_of(content), UINT64_MAX);
    loaded_.reset();
    if (!header || !decoder_.is_whole(*header)) return {};
    loaded_ = content;
    return {{header->height, header->width, header->channels}};
  }

  // One such file, as it is stored or with its axes swapped. False if its stream proves irregular.
  bool render_jpeg(const nb::bytes& content, bool swapped, nb::handle table, nb::handle outs, int filter,
                   const Floats& scale, const Floats& bias, const Floats& lookup, bool channels_first) {
    const Request request{Table(table), {outs, Arrays::kToWrite}, filter, scale, bias, lookup, channels_first};
    request.check(1);
    Header header = parse_header(view_of(content), UINT64_MAX).value();
    header.orientation = swapped ? 5 : 1;
    const auto [index, held] = index_if(Decoder::is_worth_marking(header));
    const bool is_loaded = std::exchange(loaded_, {}).is(content);
    bool is_regular = false;
    Stopwatch clock;
    without_gil([&, index = index] { is_regular = render(header, request, 0, 1, clock, index, is_loaded); });
    return is_regular;
  }

 private:
  // The object keeps the index alive.
  std::pair<Index*, nb::object> index_if(bool is_wanted) const {
    const nb::object held = is_wanted ? index_() : nb::none();
    return {held.is_none() ? nullptr : nb::cast<Index*>(held), held};
  }

  bool render(const Header& header, const Request& request, size_t picture, int reduction, Stopwatch& clock,
              Index* index, bool is_loaded = false) {
    const Geometry geometry = request.geometry(picture, header.upright_height(), header.upright_width());
    const Output output = request.output(picture, geometry);
    require(output.channels % 2 && reduction > 0 && 8 % reduction == 0, "bad channels or reduction");
    return decoder_.render(header, geometry, Filter(request.filter), reduction, output, resampler_, clock, index,
                           is_loaded);
  }

  const Kernels& kernels_;
  Files files_;
  std::vector<std::optional<Header>> headers_;
  Resampler resampler_;
  Decoder decoder_;
  nb::callable index_;
  // The content whose stream `whole_jpeg` has just left in the decoder.
  nb::object loaded_;
};

}  // namespace
}  // namespace stoker

NB_MODULE(_native, module) {
  using namespace stoker;
  // Threads that outlive the interpreter still hold their engines.
  nb::set_leak_warnings(false);
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : available_kernels()) names.push_back(kernels->name);
    return names;
  });
  module.def("join", &join);
  plans::bind(module.def_submodule("plans"));
  nb::class_<Guard>(module, "Guard").def(nb::init<uintptr_t, size_t>()).def("broken", &Guard::broken);
  nb::class_<Index>(module, "Index")
      .def(nb::init<int, int, Digest, uint64_t>())
      .def_static("is_local", [](const nb::bytes& folder) { return Index::is_local(folder.c_str()); });
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<const std::string&, nb::callable>())
      .def_prop_ro("marked", &Engine::marked)
      .def("render_arrays", &Engine::render_arrays)
      .def("resize_floats", &Engine::resize_floats)
      .def("open", &Engine::open, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("turn") = true)
      .def("content", &Engine::content)
      .def("whole_jpeg", &Engine::whole_jpeg)
      .def("render_jpeg", &Engine::render_jpeg)
      .def("render_jpegs", &Engine::render_jpegs, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg("is_indexed") = false);
}
