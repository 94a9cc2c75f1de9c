//! What the plan follows from one audio op to the next: the sample rate, which axis is time, and
//! how much of a file is needed.

use std::sync::Arc;

use crate::ops::roles::BuiltIn;
use crate::plan::{Action, Plan, Step};
use crate::types::{Error, Result, ValueType};

impl Plan {
    /// `op`, as it must be for the sound that `input` gives. That must have the rate which it takes.
    pub(super) fn fit_to_sound(
        &mut self,
        op: Arc<dyn BuiltIn>,
        input: usize,
    ) -> Result<Arc<dyn BuiltIn>> {
        let roles = op.roles().audio;
        if roles.takes_rate.is_some() || roles.mixes {
            self.require_one_rate(input, roles.takes_rate)?;
        }
        if roles.mixes
            && let Some(rate) = self.rate_to_mix_at(input)?
        {
            self.require_one_rate(input, Some(rate))?;
        }
        let Some(masks) = roles.masks_time else { return Ok(op) };
        let Some(since) = self.chain_steps(input).position(|step| step.roles().audio.time_first)
        else {
            return Ok(op);
        };
        if self.chain_steps(input).take(since).any(|step| step.roles().user_code) {
            return Err(Error::spec(
                "your own code comes before it, and may have moved the frames",
            )
            .remedy("Pass time_axis=-2 for [frames, bins], or -1 for [bins, frames]."));
        }
        Ok(masks.with_time_first())
    }

    /// Refuses `[frames, bins]` as the key of that `name`, which would have one length for all clips.
    pub(in crate::plan) fn check_time_is_last(&self, step: usize, name: &str) -> Result<()> {
        let is_bins_last = |(_, shape): (_, Vec<_>)| matches!(shape[..], [None, Some(_)]);
        if self.steps[step].value_type.tensor().is_some_and(is_bins_last)
            && self.chain_steps(step).any(|step| step.roles().audio.time_first)
        {
            return Err(Error::spec(format!(
                "its {name} is [frames, bins], whose last axis is no length"
            ))
            .remedy("Give the clip, or a field with its duration."));
        }
        Ok(())
    }

    /// Holds all the clips that `input` is made of to `rate`, or else to that of any one of them.
    fn require_one_rate(&mut self, input: usize, rate: Option<u32>) -> Result<()> {
        let decoders = self.decoders(input);
        let mut rates =
            decoders.iter().filter_map(|&at| self.steps[at].roles().audio.decoder?.rate());
        let Some(wanted) = rate.or_else(|| rates.next()) else { return Ok(()) };
        if let Some(other) = rates.find(|&other| other != wanted) {
            return Err(match rate {
                Some(_) => {
                    Error::spec(format!("it takes sound at {wanted} Hz, but gets {other} Hz"))
                        .remedy(format!(
                            "Use decode_audio({wanted}), or give this op the clip's rate."
                        ))
                }
                None => {
                    Error::spec(format!("it mixes sound at {wanted} Hz with sound at {other} Hz"))
                        .remedy("Give both decode_audio() one sample_rate.")
                }
            });
        }
        let mut has_changed = false;
        for step in decoders {
            if let Action::Apply { op, .. } = &mut self.steps[step].action
                && let Some(decoder) = op.roles().audio.decoder.filter(|it| it.rate().is_none())
            {
                (*op, has_changed) = (decoder.expecting(wanted), true);
            }
        }
        // What was cached without that check may have any rate.
        if has_changed { self.rename_stores() } else { Ok(()) }
    }

    /// The rate of the first record's clip, if the two sounds of `input` have no stated rate and
    /// cannot be compared in each sample. A clip knows its rate only until an op makes it an array.
    fn rate_to_mix_at(&mut self, input: usize) -> Result<Option<u32>> {
        let is_clip = |&part: &usize| self.steps[part].roles().audio.decoder.is_some();
        let is_checked_later = self.steps[input].action.inputs().iter().all(is_clip);
        let own = self.decoders(self.first_part(input)).first().copied();
        let Some(own) = own.filter(|_| !is_checked_later && self.decoders(input).len() > 1) else {
            return Ok(None);
        };
        let Action::Apply { op, input: file, .. } = &self.steps[own].action else {
            unreachable!("a decoder is an op")
        };
        let (op, file) = (Arc::clone(op), *file);
        match op.roles().audio.decoder.filter(|decoder| decoder.rate().is_none()) {
            Some(decoder) => self.with_examples(&*op, file, |files| decoder.first_rate(files)),
            None => Ok(None),
        }
    }

    /// The steps that decode the sound of `step`, unless a user's code, which may resample it, lies
    /// between.
    fn decoders(&self, step: usize) -> Vec<usize> {
        let (mut is_heard, mut decoders) = (vec![false; step + 1], Vec::new());
        is_heard[step] = true;
        for (at, step) in self.steps[..=step].iter().enumerate().rev() {
            if is_heard[at] && step.roles().audio.decoder.is_some() {
                decoders.insert(0, at);
            } else if is_heard[at] && !step.roles().user_code {
                step.action.inputs().iter().for_each(|&input| is_heard[input] = true);
            }
        }
        decoders
    }

    /// Marks each file that is used only by decoders of a segment, or of a clip that is mixed into
    /// another. Call it once all columns are added.
    pub(super) fn mark_partial_reads(&mut self) {
        let mut uses = vec![Use::None; self.steps.len()];
        self.columns.iter().flat_map(|column| &column.steps).for_each(|&at| uses[at] = Use::Whole);
        for (at, step) in self.steps.iter().enumerate().rev() {
            let (own, audio) = (uses[at], step.roles().audio);
            let first = step.action.inputs().first().map(|&input| &self.steps[input].action);
            let inputs = match first {
                _ if own == Use::None => continue,
                Some(Action::Gather { inputs, .. }) if audio.mixes || audio.decoder.is_some() => {
                    inputs
                }
                _ => step.action.inputs(),
            };
            for (position, &input) in inputs.iter().enumerate() {
                let is_part = match audio.decoder {
                    Some(decoder) => {
                        position == 0 && (decoder.decodes_segment() || own == Use::Part)
                    }
                    None => audio.mixes && position > 0,
                };
                uses[input] = uses[input].max(if is_part { Use::Part } else { Use::Whole });
            }
        }
        for (Step { is_read_partly, value_type, .. }, used) in self.steps.iter_mut().zip(uses) {
            *is_read_partly = used == Use::Part && *value_type == ValueType::Bytes;
        }
    }
}

/// The most that any later step needs of a step's value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    Part,
    Whole,
}
