//! `explain --format`.
//!
//! Programs build and match `Command::Explain` by its one field, so it can take no other. The flag is added to the
//! command from outside, and its value is kept beside it.

use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches, value_parser};

use super::Format;

const COMMAND: &str = "explain";
const FLAG: &str = "format";

/// It sees every command, because changing one by its name would move that to the end of the list.
pub(super) fn add_format(command: Command) -> Command {
    if command.get_name() != COMMAND {
        return command;
    }
    let flag = Arg::new(FLAG).long(FLAG).value_name("FORMAT").help("How to print it");
    command.arg(flag.value_parser(value_parser!(Format)).default_value("text"))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExplainFormat(pub(crate) Format);

impl FromArgMatches for ExplainFormat {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = matches.subcommand_matches(COMMAND).and_then(|explain| explain.get_one(FLAG));
        Ok(Self(given.copied().unwrap_or(Format::Text)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// It has no flag at the top level.
impl Args for ExplainFormat {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::flags::{Command, Flags, Format};

    #[test]
    fn explain_takes_a_format_and_its_variant_keeps_the_released_shape() {
        let flags = Flags::parse_from(["x", "explain", "a", "--format", "json"]);

        assert!(matches!(flags.explain_format.0, Format::Json));
        assert!(matches!(flags.command, Some(Command::Explain { collector_id }) if collector_id == "a"));
    }
}
