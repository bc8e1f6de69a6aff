#include "tabiya/app/data/pgn_flags.h"
#include "tabiya/app/data/pgn_packing.h"

namespace tabiya::app {
namespace {

Report from_pgn(const Arguments& arguments) {
  const leela::ImportSpec spec = import_spec_of(arguments, arguments.texts("FILE"));
  std::vector<InputFile> inputs;
  inputs.reserve(spec.files.size());
  for (const std::string& file : spec.files) inputs.push_back({file});
  Packs packs(arguments, output_folder(arguments), OutputGuard(arguments, inputs));
  Report report = pack_pgn(spec, packs);
  report.append(packs.summary());
  return report;
}

}  // namespace

Command data_from_pgn_command() {
  return {
      .name = "data from-pgn",
      .summary = "Turn games in PGN into training data",
      .example = "tabiya data from-pgn lichess.pgn.zst --output games --min-elo 2000",
      .flags = Flags{{.name = "FILE",
                      .value = "FILE",
                      .help = "PGN, plain or as .gz, .bz2, .xz or .zst; a folder; or - for stdin",
                      .count = Flag::Count::kList,
                      .required = true},
                     {"--threads", "N", "Threads to work on (default: all usable cores)"}} +
               output_folder_flags("Where the tars go") + pgn_flags() + pack_flags(),
      .run = from_pgn,
  };
}

}  // namespace tabiya::app
