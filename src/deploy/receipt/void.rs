//! Withdrawing a receipt.

use super::lookup::by_id;
use crate::error::{Error, Result};
use crate::ledger::Consistency;
use crate::model::{Body, Remark};
use crate::sys::text::shell_word;
use crate::workspace::{Workspace, Written};

/// Appends a record that voids the receipt whose id begins with `prefix`, unless the receipt is already voided.
pub fn void(workspace: &Workspace, prefix: &str, message: Option<&str>) -> Result<Written> {
    workspace.transact(Consistency::Shared, |transaction, _| {
        let found = by_id(transaction, prefix);
        if found.is_err() && !transaction.run(&prefix.into())?.is_empty() {
            let hint = format!(
                "`kittyclaw receipt show {}` gives the ids of its receipts",
                shell_word(prefix)
            );
            return Err(Error::new(format!(
                "{prefix:?} is a run, and only one receipt is voided at a time"
            ))
            .hint(hint));
        }
        let receipt = found?.record.id;
        let remarks = transaction.remarks_on(receipt)?;
        if let Some(earlier) = remarks
            .iter()
            .find(|stored| matches!(stored.record.body, Body::Voided(_)))
        {
            return Ok(Written {
                stored: transaction.repeat(earlier),
                repeat: true,
            });
        }
        let remark = Remark {
            receipt,
            by: None,
            message: message.map(String::from),
        };
        Ok(Written {
            stored: transaction.add(Body::Voided(remark))?,
            repeat: false,
        })
    })
}
