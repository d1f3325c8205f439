// hiprtc, by g++. The machine code is a shared library, after its length.
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

namespace {

namespace fs = std::filesystem;

struct Program {
  fs::path folder;
  std::string log, code;

  std::string read(const char *name) const { return (std::ostringstream() << std::ifstream(folder / name).rdbuf()).str(); }

  void write(const fs::path &name, const std::string &text) const {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name, std::ios::app) << text;
  }

  bool run(const std::string &options) {
    const std::string command = "cd '" + folder.string() + "' && g++ -std=c++17 -I. -include \"$SIMULATED_GPU/platform.hpp\" " +
                                options + " source.cpp -o out 2>log";
    const bool has_succeeded = system(command.c_str()) == 0;
    log = read("log");
    return has_succeeded;
  }
};

}  // namespace

extern "C" {

int hiprtcVersion(int *major, int *minor) { return *major = *minor = 0; }

int hiprtcCreateProgram(Program **made, const char *text, const char *, int count, const char **texts, const char **names) {
  std::string folder = fs::temp_directory_path() / "simulated-gpu-XXXXXX";
  if (!mkdtemp(folder.data())) return 1;
  *made = new Program{folder, "", ""};
  (*made)->write("source.cpp", text);
  for (int i = 0; i < count; i++) (*made)->write(names[i], texts[i]);
  return 0;
}

// Each kernel gets a function that binds its arguments.
int hiprtcCompileProgram(Program *program, int, const char **) {
  if (!program->run("-E")) return 6;
  const std::string text = program->read("out");
  const std::regex kernel(R"(__global__\s+void\s+(\w+))");
  for (std::sregex_iterator found(text.begin() + std::min(text.find("__global__"), text.size()), text.end(), kernel), end; found != end; ++found)
    program->write("source.cpp", found->format("\nextern \"C\" simulated::Body bind_$1(void **all) { return simulated::with_arguments($1, all); }"));
  if (!program->run("-D__global__= -w -fno-strict-aliasing -fno-gnu-unique -ffp-contract=off -shared -fPIC -Wl,-Bsymbolic")) return 6;
  const std::string library = program->read("out");
  const size_t len = library.size();
  program->code = std::string(reinterpret_cast<const char *>(&len), sizeof len) + library;
  return 0;
}

int hiprtcGetProgramLogSize(Program *program, size_t *len) { return *len = program->log.size(), 0; }
int hiprtcGetProgramLog(Program *program, char *to) { return program->log.copy(to, program->log.size()), 0; }
int hiprtcGetCodeSize(Program *program, size_t *len) { return *len = program->code.size(), 0; }
int hiprtcGetCode(Program *program, char *to) { return program->code.copy(to, program->code.size()), 0; }

int hiprtcDestroyProgram(Program **program) {
  fs::remove_all((*program)->folder);
  delete *program;
  return 0;
}

}  // extern "C"
