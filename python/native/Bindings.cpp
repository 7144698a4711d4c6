// The extension module `mlir_ad._native`, which `_native.pyi` describes.
//
// NumPy arrays come through the buffer protocol alone, so one build serves
// every version of NumPy.

#include "Compile.h"
#include "Memory.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

namespace py = pybind11;
namespace json = llvm::json;
using namespace mlir::ad::python;
using ProgramRef = std::shared_ptr<Program>;

static py::object toPython(const json::Value &value) {
  if (auto flag = value.getAsBoolean())
    return py::bool_(*flag);
  if (auto number = value.getAsInteger())
    return py::int_(*number);
  if (auto text = value.getAsString())
    return py::bytes(text->data(), text->size())
        .attr("decode")("utf-8", "replace");
  if (const json::Array *array = value.getAsArray()) {
    py::list list;
    for (const json::Value &element : *array)
      list.append(toPython(element));
    return std::move(list);
  }
  if (const json::Object *object = value.getAsObject()) {
    py::dict dict;
    for (const auto &[key, member] : *object)
      dict[py::str(key.str())] = toPython(member);
    return std::move(dict);
  }
  return py::none();
}

namespace {
/// Like `py::gil_scoped_release`, which terminates the process if a daemon
/// thread comes back while Python is shutting down.
class ReleasedGIL {
public:
  ~ReleasedGIL() {
    try {
      PyEval_RestoreThread(state);
    } catch (abi::__forced_unwind &) {
      // Unwinding would free objects without the GIL. Python 3.14 waits too.
      for (;;)
        pause();
    }
  }

private:
  PyThreadState *state = PyEval_SaveThread();
};
} // namespace

/// Runs `body` without the GIL. Its errors are raised, and its warnings issued.
static void attempt(Context &context,
                    llvm::function_ref<mlir::LogicalResult(Report &)> body) {
  Report report;
  {
    ReleasedGIL released;
    report = context.attempt([&](Report &own) {
      if (failed(body(own)) && !own.hasErrors)
        (void)own.error("the compiler failed without giving a reason");
    });
  }
  if (!report.diagnostics.empty())
    py::module_::import("mlir_ad._diagnostics")
        .attr("deliver")(toPython(std::move(report.diagnostics)));
}

static py::bytes attemptText(Context &context,
                             llvm::function_ref<std::string(Report &)> body) {
  std::string text;
  attempt(context, [&](Report &report) {
    text = body(report);
    return mlir::success();
  });
  return text;
}

static ProgramRef createProgram(
    const std::shared_ptr<Context> &context,
    llvm::function_ref<mlir::LogicalResult(Program &, Report &)> fill) {
  auto program = std::make_shared<Program>(context);
  attempt(*context, [&](Report &report) { return fill(*program, report); });
  return program;
}

/// A class that refuses `pickle` and `copy`. By default, the oldest protocols
/// would make pybind11 terminate.
template <typename T>
static auto defineClass(py::module_ &module, const char *name) {
  return py::class_<T, std::shared_ptr<T>>(module, name)
      .def("__reduce__", [](const py::object &) -> py::object {
        throw py::type_error("objects of mlir_ad cannot be pickled or copied; "
                             "pass the module's source instead");
      });
}

static void defineContext(py::module_ &module) {
  using ContextRef = std::shared_ptr<Context>;
  defineClass<Context>(module, "Context")
      .def(py::init<>())
      .def("parse",
           [](const ContextRef &context, const Source &source,
              bool allowUnregistered) {
             return createProgram(context, [&](Program &program, Report &) {
               context->mlir.allowUnregisteredDialects(allowUnregistered);
               return program.parse(source);
             });
           })
      .def("import_llvm",
           [](const ContextRef &context, const std::vector<Source> &sources) {
             return createProgram(context, [&](Program &program, Report &r) {
               return program.importLLVM(sources, r);
             });
           })
      .def("normalize", [](Context &context, const std::string &pipeline) {
        return attemptText(context, [&](Report &report) {
          return normalizePipeline(pipeline, context.mlir, report);
        });
      });
}

static py::object findAccesses(Program &program, const std::string &symbol) {
  json::Array accesses;
  attempt(*program.context, [&](Report &report) {
    auto machine = createHostMachine(0, report);
    auto context = report.createLLVMContext();
    CompileOptions options{.entries = {symbol}, .checkShapes = false};
    auto module =
        machine ? lowerToLLVM(program, options, *machine, *context, report)
                : nullptr;
    llvm::Function *function = module ? module->getFunction(symbol) : nullptr;
    if (function)
      accesses = describeAccesses(*function);
    return mlir::success(function);
  });
  return toPython(std::move(accesses));
}

/// Gives the text and the page. A refusal is a part of both, and is not raised.
static py::tuple
explain(Program &program, const std::string &additions,
        const std::string &anchor, const std::string &entry,
        const std::map<std::string, std::vector<std::string>> &argumentNames) {
  std::string text, page;
  attempt(*program.context, [&](Report &report) {
    mlir::ad::Explanation explanation{.argumentNames = argumentNames};
    if (program.origin)
      explanation.sources[program.origin->second] = program.origin->first;
    CompileOptions options{additions, anchor, {entry}};
    options.explanation = &explanation;
    auto machine = createHostMachine(0, report);
    auto context = report.createLLVMContext();
    if (machine)
      lowerToLLVM(program, options, *machine, *context, report);
    if (explanation.requests.empty())
      return mlir::failure();
    report = {};
    llvm::raw_string_ostream textStream(text), pageStream(page);
    explanation.printText(textStream);
    explanation.printHTML(pageStream);
    return mlir::success();
  });
  return py::make_tuple(py::bytes(text), py::bytes(page));
}

static void defineProgram(py::module_ &module) {
  defineClass<Program>(module, "Program")
      .def_property_readonly("is_llvm", &Program::isLLVM)
      .def("functions",
           [](Program &program) {
             return toPython(json::Array(program.functions));
           })
      .def("accesses", findAccesses)
      .def("explain", explain)
      .def("print",
           [](Program &program, bool debugInfo, bool generic) {
             return attemptText(*program.context, [&](Report &report) {
               return program.print(debugInfo, generic, report);
             });
           })
      .def("bytecode",
           [](Program &program) {
             return attemptText(*program.context, [&](Report &report) {
               return program.writeBytecode(report);
             });
           })
      .def("transform",
           [](Program &input, const std::string &pipeline, bool verify) {
             return createProgram(input.context, [&](Program &out, Report &r) {
               return out.transform(input, pipeline, verify, r);
             });
           });
}

static std::shared_ptr<Executable>
compile(Program &program, std::string additions, std::string anchor,
        std::vector<std::string> entries, std::vector<std::string> bounded,
        bool checkShapes, unsigned optLevel,
        std::vector<std::string> libraries) {
  CompileOptions options{std::move(additions), std::move(anchor),
                         std::move(entries),   std::move(bounded),
                         checkShapes,          optLevel,
                         std::move(libraries)};
  auto executable = std::make_shared<Executable>();
  attempt(*program.context, [&](Report &report) {
    return executable->compile(program, options, report);
  });
  return executable;
}

static py::object call(const Executable &executable, size_t index,
                       std::string frame) {
  const Executable::Entry &entry = executable.entries.at(index);
  if (frame.size() != entry.inputBytes)
    throw py::value_error("the arguments do not match the compiled function");
  frame.resize(entry.inputBytes + entry.resultBytes);
  std::optional<Stop> stop;
  {
    ReleasedGIL released;
    stop = executable.call(index, frame.data());
  }
  if (stop)
    return py::make_tuple(py::bytes(stop->message), stop->address);
  return py::bytes(frame.data() + entry.inputBytes, entry.resultBytes);
}

static uintptr_t getAddress(const py::object &array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES))
    throw py::error_already_set();
  auto address = reinterpret_cast<uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

PYBIND11_MODULE(_native, module) {
  initialize();
  module.attr("VERSION") = MLIR_AD_VERSION;
  module.attr("CLANG") = MLIR_AD_CLANG;
  defineContext(module);
  defineProgram(module);
  defineClass<Executable>(module, "Executable")
      .def(py::init(&compile), py::arg("program"), py::arg("additions"),
           py::arg("anchor"), py::arg("entries"), py::arg("bounded"),
           py::arg("check_shapes"), py::arg("opt_level"), py::arg("libraries"))
      .def("describe",
           [](const Executable &executable, size_t index) {
             const Executable::Entry &entry = executable.entries.at(index);
             return py::make_tuple(entry.inputBytes, entry.resultBytes,
                                   toPython(json::Array(entry.accesses)));
           })
      .def("call", call);
  defineClass<Allocation>(module, "Allocation").def(py::init<uintptr_t>());
  defineClass<GuardedBuffer>(module, "GuardedBuffer")
      .def(py::init<size_t>())
      .def_property_readonly("address", &GuardedBuffer::getAddress)
      .def("surrounds", &GuardedBuffer::surrounds);
  module.def("address", getAddress);
}
