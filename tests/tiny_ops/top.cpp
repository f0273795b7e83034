#include <Python.h>
#include <c10/util/Type.h>

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny_top", nullptr, -1, nullptr};

PyMODINIT_FUNC PyInit_tiny_top() {
  PyObject* created = PyModule_Create(&module);
  PyModule_AddStringConstant(created, "from_torch", c10::demangle("i").c_str());
  return created;
}
