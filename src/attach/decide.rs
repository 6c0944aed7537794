//! Puts a reply's calls to the gate.

use std::{pin::pin, sync::Arc};

use futures_util::future::{poll_immediate, try_join_all};
use parking_lot::Mutex;

use super::{
    Proxy,
    exchange::{Exchange, Failure},
    names,
    splice::Fate,
    tape::Past,
    turns::Issued,
};
use crate::{
    event::{Body, Call, Cause, Decided, Decider, Event, Json, Name, Stage, Status, Verdict},
    gate::{Callee, Halt, Passage, Policy, Proposal},
    schema::Schema,
    wire::ToolCall,
};

impl Exchange {
    /// Records the calls, and waits until each is decided. With `is_early`, the program has had them already.
    pub(super) async fn decide(
        &mut self,
        calls: &[ToolCall],
        past: Option<&[Past]>,
        is_early: bool,
    ) -> Result<(Vec<Issued>, Vec<Fate>), Failure> {
        let (proxy, none) = (self.proxy.clone(), Past::default());
        let past_of = |n: usize| past.and_then(|past| past.get(n)).unwrap_or(&none);
        let proposals: Vec<_> = calls.iter().map(|call| self.propose(call, past.is_some())).collect();
        let approved = Mutex::new(Vec::new());
        let decisions = proposals.iter().enumerate().map(|(n, proposal)| {
            let (decision, approved) = (fate(&proxy, proposal, past_of(n), is_early), &approved);
            async move {
                let mut decision = pin!(decision);
                match poll_immediate(&mut decision).await {
                    Some(fate) => fate,
                    None => {
                        decision.await.inspect(|fate| approved.lock().extend(fate.is_shown().then_some(proposal.call)))
                    }
                }
            }
        });
        let Ok(fates) = self.outlet.hold(try_join_all(decisions)).await else {
            // An approval that nobody came back for has expired, like a hold.
            for call in approved.into_inner().into_iter().filter(|_| !proxy.stop.is_cancelled()) {
                let expired = Decided {
                    stage: Stage::Call,
                    verdict: Verdict::Expired,
                    by: Decider::Nobody,
                    hold: None,
                    rule: None,
                };
                proxy.log.record(Event::new(expired).in_run(self.run).of_call(call), Body::default());
            }
            for proposal in proposals {
                proxy.log.result(
                    self.run,
                    proposal.call,
                    Status::Cancelled,
                    "The program had gone, and never got this call.".into(),
                );
            }
            return Err(Failure::Gone);
        };
        let fates = fates?;
        let issued = proposals.into_iter().zip(&fates).enumerate().map(|(n, (proposal, fate))| {
            if let Fate::Withheld(status, text) = fate {
                proxy.log.result(self.run, proposal.call, *status, text.clone());
            }
            Issued {
                proposal,
                has_result: !fate.is_shown(),
                overruled: past_of(n).overruled.clone(),
                past: past_of(n).id,
            }
        });
        Ok((issued.collect(), fates))
    }

    fn propose(&self, call: &ToolCall, replayed: bool) -> Proposal {
        let (log, tool, body) = (&self.proxy.log, Name::from(&*call.name), Body::of_call(&call.arguments));
        let hash = body.argument_hash();
        // Frameworks repair broken JSON, so rules have to see it too.
        let arguments = body.arguments.clone().unwrap_or_else(|| Json::of(&body.text));
        let (id, model) = (log.recorder.next_call(), self.proxy.tracker.lock().roster.delegate_of(&tool));
        let event = Call {
            tool: tool.clone(),
            id: call.id.as_deref().map(Into::into),
            hash,
            delegation: model.is_some(),
            ..Call::default()
        };
        log.record(Event::new(event).in_run(self.run).of_call(id).replayed(replayed), body);
        let spec = self.incoming.tools.iter().find(|spec| spec.name == tool);
        let schema = Schema::new(&spec.map_or_else(|| Json::of(&true), |spec| spec.parameters.clone()));
        let price = |model: &str| self.rates(model).and_then(|rates| rates.price());
        Proposal {
            run: self.run,
            call: id,
            qualified: None,
            about: spec.map(|spec| spec.description.clone()).unwrap_or_default(),
            arguments: log.masked(&arguments),
            validate: Arc::new(move |arguments| schema.check(arguments)),
            policy: if self.proxy.tape.is_some() { Policy::Hold(Cause::Replay) } else { Policy::Run },
            // Without bough it would run, so going on from a breakpoint lets it.
            read_only: true,
            repeat: None,
            callee: model.map(|model| Callee { agent: names::callee(call), price: price(&model), model }),
            is_opaque: true,
            tool,
        }
    }
}

/// A recorded denial, answer or edit applies again. A recorded approval does not, since the call will really run.
async fn fate(proxy: &Proxy, proposal: &Proposal, past: &Past, is_early: bool) -> Result<Fate, Halt> {
    let record = |verdict, body| {
        let by = if past.is_forked { Decider::Fork } else { Decider::Operator };
        let decided = Decided { stage: Stage::Call, verdict, by, hold: None, rule: None };
        proxy
            .log
            .record(Event::new(decided).in_run(proposal.run).of_call(proposal.call).replayed(!past.is_forked), body);
    };
    let edit = match &past.fate {
        _ if is_early => return Ok(Fate::Shown(None)),
        Some(fate @ Fate::Withheld(status, text)) => {
            record(if *status == Status::Denied { Verdict::Denied } else { Verdict::Answered }, Body::text(text));
            return Ok(fate.clone());
        }
        Some(Fate::Shown(Some(edit))) => {
            record(Verdict::Edited, Body::arguments(edit.clone()));
            Some(edit.clone())
        }
        _ => None,
    };
    let arguments = edit.clone().unwrap_or_else(|| proposal.arguments.clone());
    Ok(match proxy.gate.call(Proposal { arguments, ..proposal.clone() }).await? {
        Passage::Run(edited) => Fate::Shown(edited.or(edit)),
        Passage::Instead(status, text) => Fate::Withheld(status, text),
    })
}
