# stoker.kernels._png: what is left of decoding a PNG once libdeflate has inflated it.
nanobind_add_module(_png NOMINSIZE module.cpp unfilter.cpp)
stoker_settings(_png)
target_include_directories(_png PRIVATE ..)
install(TARGETS _png LIBRARY DESTINATION stoker/kernels)
