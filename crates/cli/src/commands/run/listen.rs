//! `tjnl run --listen`: the status, over HTTP.

use tjnl_model::Fault;
use tjnl_system::System;
use tjnl_system::status::HealthLimits;

/// Serves until the result is dropped.
#[cfg(feature = "listen")]
pub(super) fn serve(
    address: &str,
    system: System,
    limits: HealthLimits,
) -> Result<impl Sized + use<>, Fault> {
    use tjnl_listen::{Address, Listener, Reading};
    use tjnl_model::FaultKind;

    use crate::commands::status::metrics;
    use crate::exit::usage;

    let address: Address = address.parse().map_err(|why| usage(format!("--listen: {why}")))?;
    let refusal = |error| {
        let text = format!("cannot listen on {address}: {error}; give --listen another address");
        Fault::new(FaultKind::Failed, text)
    };
    let listener = Listener::bind(&address).map_err(refusal)?;
    tracing::info!("listening on http://{} for /healthz and /metrics", listener.address());
    // The problems are left out. Anybody may ask, and an error can quote a row's key.
    let look = move || match system.status(&limits) {
        Ok(report) => Reading { healthy: report.healthy, metrics: Some(metrics::render(&report)) },
        Err(_) => Reading { healthy: false, metrics: None },
    };
    listener.serve(look).map_err(refusal)
}

#[cfg(not(feature = "listen"))]
pub(super) fn serve(_: &str, _: System, _: HealthLimits) -> Result<(), Fault> {
    Err(crate::exit::not_built("listen"))
}
