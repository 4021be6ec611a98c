// Keeping one piece of data loaded: the newest request wins, and refreshes never pile up.

const SHORTEST_REST_MS = 200;

export class Loader {
  data = null;
  error = null;
  /** True while `data` belongs to an earlier request. */
  busy = false;
  #changed;
  #run = null;

  constructor(changed) {
    this.#changed = changed;
  }

  /**
   * Load from now on with `load(previous)`. With `keep`, the old data shows until then.
   * Data marked `unfinished` is loaded again without being asked for.
   */
  start(load, { keep = false } = {}) {
    Object.assign(this, { data: keep ? this.data : null, error: null, busy: true });
    this.#run = { load, active: false, wanted: false };
    this.refresh();
  }

  stop() {
    this.#run = null;
  }

  /** Load again. It rests for longer than a load takes, so a slow query cannot hog the server. */
  async refresh() {
    const run = this.#run;
    if (!run) return;
    run.wanted = true;
    if (run.active) return;
    run.active = true;
    while (run.wanted && run === this.#run) {
      run.wanted = false;
      const started = performance.now();
      const outcome = await run.load(this.busy ? null : this.data).then(
        (data) => ({ data, error: null }),
        (error) => ({ data: this.busy ? null : this.data, error }),
      );
      if (run !== this.#run) return;
      Object.assign(this, outcome, { busy: false });
      this.#changed();
      if (this.data?.unfinished && !this.error) run.wanted = true;
      const rest = Math.max(SHORTEST_REST_MS, 3 * (performance.now() - started));
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    run.active = false;
  }
}
