#include <Python.h>
#include <cublas_v2.h>  // comes with torch's packages, not with the toolkit

int answer_on_host();
int answer_on_device();

static PyMethodDef methods[] = {
    {"answer", [](PyObject*, PyObject*) { return PyLong_FromLong(answer_on_host()); }, METH_NOARGS},
    {"answer_on_device", [](PyObject*, PyObject*) { return PyLong_FromLong(answer_on_device()); },
     METH_NOARGS},
    {},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
