// What -fplugin= adds: the pass, Enzyme's source attributes and our headers.

#include "Plugin.h"

#include "clang/AST/ASTMutationListener.h"
#include "clang/AST/Attr.h"
#include "clang/AST/Mangle.h"
#include "clang/Basic/Version.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/FrontendPluginRegistry.h"
#include "clang/Lex/HeaderSearch.h"
#include "clang/Lex/Preprocessor.h"
#include "clang/Sema/ParsedAttr.h"
#include "clang/Sema/Sema.h"

using namespace clang;

namespace {

/// Turns each attribute into the `annotate` string that the pass reads.
struct EnzymeAttributes : ParsedAttrInfo {
  EnzymeAttributes() {
    static constexpr Spelling all[] = {
#define SPELLINGS(name)                                                        \
  {ParsedAttr::AS_GNU, "enzyme_" name}, {ParsedAttr::AS_C23, "enzyme_" name},  \
      {ParsedAttr::AS_CXX11, "enzyme_" name},                                  \
      {ParsedAttr::AS_C23, "enzyme::" name},                                   \
      {ParsedAttr::AS_CXX11, "enzyme::" name}
        SPELLINGS("inactive"), SPELLINGS("nofree"), SPELLINGS("function_like"),
        SPELLINGS("shouldrecompute")
#undef SPELLINGS
    };
    Spellings = all;
    OptArgs = 1;
  }

  AttrHandling handleDeclAttribute(Sema &sema, Decl *declaration,
                                   const ParsedAttr &attribute) const override {
    auto refuse = [&](StringRef reason) {
      unsigned id = sema.getDiagnostics().getCustomDiagID(
          DiagnosticsEngine::Error, "%0 %1");
      sema.Diag(attribute.getLoc(), id) << attribute << reason;
      return AttributeNotApplied;
    };
    auto *variable = dyn_cast<VarDecl>(declaration);
    if (!isa<FunctionDecl>(declaration) &&
        !(variable && variable->hasGlobalStorage()))
      return refuse("applies to functions and global variables");

    StringRef name = attribute.getAttrName()->getName().trim('_');
    name.consume_front("enzyme_");
    std::string text = ("enzyme_" + name).str();
    if (name == "function_like") {
      auto *like = attribute.getNumArgs() == 1 && attribute.isArgExpr(0)
                       ? dyn_cast<StringLiteral>(
                             attribute.getArgAsExpr(0)->IgnoreParenCasts())
                       : nullptr;
      if (!like || like->getCharByteWidth() != 1)
        return refuse("takes the name of a library function, as a string");
      text += "=" + like->getString().str();
    }
    declaration->addAttr(AnnotateAttr::Create(sema.Context, text, nullptr, 0,
                                              attribute.getRange()));
    return AttributeApplied;
  }
};

/// Clang drops the annotations of a variable that the file does not define, so
/// each such variable is registered by its name.
class InactiveVariables : public ASTConsumer, ASTMutationListener {
public:
  explicit InactiveVariables(CompilerInstance &compiler) : compiler(compiler) {}

  ASTMutationListener *GetASTMutationListener() override { return this; }

  void DeclarationMarkedUsed(const Decl *declaration) override {
    if (const auto *variable = dyn_cast<VarDecl>(declaration);
        variable && variable->hasGlobalStorage())
      used.push_back(variable);
  }

  void HandleTranslationUnit(ASTContext &context) override {
    auto isInactive = [](const AnnotateAttr *annotation) {
      return annotation->getAnnotation() == "enzyme_inactive";
    };
    for (const VarDecl *variable : used)
      if (!variable->hasDefinition() && !variable->isTemplated() &&
          llvm::any_of(
              variable->getMostRecentDecl()->specific_attrs<AnnotateAttr>(),
              isInactive))
        addRegistration(context, ASTNameGenerator(context).getName(variable));
  }

private:
  void addRegistration(ASTContext &context, const std::string &symbol) {
    QualType type =
        context.getStringLiteralArrayType(context.CharTy, symbol.size());
    auto *registration = VarDecl::Create(
        context, context.getTranslationUnitDecl(), {}, {},
        &context.Idents.get("__enzyme_inactive_global_named_" + symbol), type,
        nullptr, SC_Static);
    registration->setInit(
        StringLiteral::Create(context, symbol, StringLiteralKind::Ordinary,
                              /*Pascal=*/false, type, SourceLocation()));
    registration->addAttr(UsedAttr::CreateImplicit(context));
    compiler.getASTConsumer().HandleTopLevelDecl(DeclGroupRef(registration));
  }

  CompilerInstance &compiler;
  SmallVector<const VarDecl *> used;
};

struct Header {
  StringRef name, text;
};

constexpr Header headers[] = {
#include "Headers.inc"
};

/// Serves the headers from a folder that exists only in this compiler's memory.
void addHeaders(CompilerInstance &compiler) {
  constexpr StringRef folder = "/mlir-ad-include";
  FileManager &files = compiler.getFileManager();
  for (const Header &header : headers)
    compiler.getSourceManager().overrideFileContents(
        files.getVirtualFileRef((folder + "/" + header.name).str(),
                                header.text.size(), 0),
        llvm::MemoryBuffer::getMemBuffer(header.text));
  if (auto directory = files.getOptionalDirectoryRef(folder))
    compiler.getPreprocessor().getHeaderSearchInfo().AddSystemSearchPath(
        DirectoryLookup(*directory, SrcMgr::C_System, /*isFramework=*/false));
}

struct Setup : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &compiler,
                                                 StringRef) override {
    compiler.getCodeGenOpts().PassBuilderCallbacks.push_back(
        mlir::ad::registerPluginCallbacks);
    if (compiler.hasPreprocessor()) {
      // The version of Enzyme whose interface we serve.
      Preprocessor &preprocessor = compiler.getPreprocessor();
      preprocessor.setPredefines("#define ENZYME_VERSION_MAJOR 0\n"
                                 "#define ENZYME_VERSION_MINOR 0\n"
                                 "#define ENZYME_VERSION_PATCH 172\n" +
                                 preprocessor.getPredefines());
      addHeaders(compiler);
    }
    return std::make_unique<InactiveVariables>(compiler);
  }

  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }

  ActionType getActionType() override { return AddBeforeMainAction; }
};

// Every symbol of Clang is weak here (see CMakeLists.txt), and null in a host
// other than Clang. The volatile keeps the compiler from assuming otherwise.
[[maybe_unused]] const bool registered = [] {
  if (auto *volatile probe = &getClangFullVersion; !probe)
    return false;
  static const ParsedAttrInfoRegistry::Add<EnzymeAttributes> attributes(
      "enzyme", "Enzyme's source attributes");
  static const FrontendPluginRegistry::Add<Setup> setup(
      "mlir-ad", "Automatic differentiation");
  return true;
}();

} // namespace
