"""How often a report finds what is not there, and how often it finds what is, in simulated studies."""

from tests.simulated import SEED_NOISE, false_alarm_rate, power

REPORTS = {2: 2_000, 24: 400}  # by the number of arms


def main() -> None:
    for arms, reports in REPORTS.items():
        for seeds in (1, 3):
            rate = false_alarm_rate(reports, arms, seeds)
            print(f"No effect, {arms} arms, {seeds} seeds: {rate:.1%} of {reports:,} reports find one.", flush=True)
    for noise in (SEED_NOISE, 2 * SEED_NOISE):
        for fall in (0.15, 0.2, 0.25, 0.3, 0.4):
            found = power(500, fall, seed_noise=noise)
            print(
                f"A fall of {fall:.0%}, with seeds that vary by {noise:.1%}: found in {found:.0%} of 500.", flush=True
            )


if __name__ == "__main__":
    main()
