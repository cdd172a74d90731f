/* A demand of several words, as scheduler/work_tracker.cpp publishes it and shm/table/gates.cpp reads it. Each
 * statement here is one atomic access there, or one reading of the clock.
 *
 * An urgent process gets work, stalls, finishes, bridges the gap, and expects its next burst. It does not
 * settle the gates while its demand is unbroken. Meanwhile another process settles the gate of a less urgent
 * one, by a clock reading that may be older than the words that it then reads. Time passes between any two
 * steps, and the urgent process may die at any of them. The gate's owner has a minimum share, so a stalled
 * process does not hold it. Deadlines are left out.
 *
 * Checked:
 *   no lost close  From the return of a submission until the work ends or stalls, the gate is never open.
 *   no lost open   Once everything has come to rest, the gate is what the table says it should be. Without a
 *                  death this needs no heartbeat.
 *
 * check.sh picks the scenario (DEATH) and the planted bugs (BUG_*).
 */

#define LAST_TIME 3
#define NEVER 9
#define CHANGES 3 /* To the urgent process's work. */

byte clock;

/* The table. */
byte from = NEVER;
byte until = NEVER;
bool yields;
bool beating = true;
bool gate_open = true;
byte unchanged; /* The gate's write count, as in gates.pml. */

/* The checker's own. */
bool protected;
bool killed;

#define ME (1 << _pid)
#define covers(start, end, time) (start <= time && time < end)

#define SETTLE_VARIABLES byte time; bool holds
#define FORGET_SETTLE time = 0; holds = false; unchanged = unchanged & ~ME

inline settle() {
    do
    ::
#ifdef BUG_CLOCK_BEFORE_GATE
       time = clock;
       unchanged = unchanged | ME;
#else
       unchanged = unchanged | ME;
       time = clock;
#endif
       holds = !yields;
#ifdef DEATH
       holds = holds && beating;
#endif
       holds = holds && from <= time;
       d_step { holds = holds && time < until; time = 0 }
       atomic {
           if
           :: unchanged & ME ->
               gate_open = !holds; unchanged = 0; holds = false;
               assert(!(protected && gate_open));
               break
           :: else -> holds = false
           fi
       }
    od;
    skip /* spin lets no `break` lead into a d_step. */
}

/* WorkTracker::publish(). Only this process writes the words, so they double as its `published_`. */
inline publish() {
    d_step {
        was_in_need = in_need;
        in_need = covers(next_from, next_until, read_at);
#ifndef BUG_NEW_START
        next_from = (was_in_need && in_need && from < next_from -> from : next_from);
#endif
        old_until = until;
        unbroken = was_in_need && in_need;
#ifndef BUG_SKIP_AFTER_STALL
        unbroken = unbroken && yields == next_yields;
#endif
        same = from == next_from && until == next_until && yields == next_yields && in_need == was_in_need;
        was_in_need = false
    }
    if
    :: same
    :: else ->
        d_step { until = next_until; next_until = 0 }
        d_step { from = next_from; next_from = 0 }
        yields = next_yields;
        /* The old demand had begun, so it covers all times before its end. */
#ifdef BUG_SKIP_BY_OLD_CLOCK
        unbroken = unbroken && read_at < old_until;
#else
        unbroken = unbroken && clock < old_until;
#endif
        if
        :: unbroken
        :: else -> d_step { read_at = 0; old_until = 0 } settle()
        fi
    fi;
    d_step {
        read_at = 0; old_until = 0; next_from = 0; next_until = 0; next_yields = 0; unbroken = 0; same = 0;
        protected = has_work && !yields;
        assert(!(protected && gate_open))
    }
}

/* The tracker's lock makes its callers one process. */
proctype urgent() {
    SETTLE_VARIABLES;
    byte changes, read_at, next_from, next_until, old_until;
    bool has_work, bridging, in_need, was_in_need, next_yields, unbroken, same;
    {
        do
        :: atomic {
               if
               :: changes < CHANGES ->
                   changes++;
                   protected = false;
                   if
                   :: !has_work -> /* Work arrives, within a bridged gap, as expected, or out of the blue. */
                       has_work = true; next_from = (bridging && clock < until -> from : clock);
                       next_until = NEVER; bridging = false
                   :: has_work -> /* It stalls, or goes on. */
                       next_from = from; next_until = NEVER; next_yields = !yields
                   :: has_work -> /* It runs out, and a gap is bridged. */
                       has_work = false; bridging = true; next_from = from; next_until = clock + 1
                   :: !has_work && !in_need -> /* The next burst is expected. */
                       next_from = clock + 1; next_until = clock + 3
                   fi
               /* It may stay as it is for good. */
               :: changes < CHANGES ->
                   changes = CHANGES; next_from = from; next_until = until; next_yields = yields
               /* The poller, which wakes at both ends of a demand. */
               :: !in_need && covers(from, until, clock) -> next_from = from; next_until = until
               :: clock >= until -> bridging = false; next_from = NEVER; next_until = NEVER
               fi;
               read_at = clock
           }
           publish()
        od
    } unless {
        atomic {
            killed -> protected = false; FORGET_SETTLE;
            changes = 0; read_at = 0; next_from = 0; next_until = 0; old_until = 0;
            has_work = 0; bridging = 0; in_need = 0; next_yields = 0; unbroken = 0; same = 0
        }
        beating = false
    }
}

/* The gate's owner at a heartbeat, or anyone who has published something. */
proctype other() {
    SETTLE_VARIABLES;
    settle()
}

proctype ticker() {
    do
    :: d_step { clock < LAST_TIME -> clock++ }
    :: break
    od
}

proctype killer() {
    killed = true
}

init {
    SETTLE_VARIABLES;
    atomic {
        run urgent();
        run other();
        run ticker();
#ifdef DEATH
        run killer()
#endif
    }
    timeout; /* Nobody else can move. */
#if defined(DEATH) && !defined(BUG_NO_HEARTBEAT)
    settle(); /* The owner's next heartbeat. */
#endif
    assert(gate_open == !(beating && !yields && covers(from, until, clock)))
}
