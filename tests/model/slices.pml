/* The hand-over of a time slice in a crowd, as scheduler/member.cpp, scheduler/share_keeper.cpp and
 * shm/table/gates.cpp do it. Each step here has at most one access to a word that can change.
 *
 * The model has the two least served members of a crowd; the rest have work throughout, and never get a slice.
 * A member's watchdog settles its own gate, may charge for time that it has run, and then hands its slice on
 * or sleeps until its doorbell rings.
 *
 * Checked, once everything has come to rest. Without a death this needs no heartbeat.
 *   one at a time     Of the live members with work, the least served has an open gate, and no other has.
 *   every slice ends  Its watchdog knows that it has the slice, or has been woken.
 *
 * check.sh picks the planted bugs (BUG_*), and the scenario. All at once would be too many states.
 *   WATCHDOGS  How many of the two run.
 *   ROUNDS     How often they may wake unasked, and how often they may charge.
 *   IDLING     Member 0's work runs out, and comes back.
 *   FORMING    The more urgent process that makes them a crowd joins only now.
 *   DEATH      Member 0 dies, at any step of either of its threads.
 */

#define MEMBERS 2
#define NEVER 99
#define SLICE 2
#ifdef FORMING
#define CHANGES 1 /* To member 0's work. */
#else
#define CHANGES 2
#endif

/* The table. `open`, `has_slice` and `outranked` are one word, the gate. */
bool has_work[MEMBERS] = true;
bool beating = true; /* Member 0's heartbeat. */
byte virtual_time[MEMBERS];
bool open[MEMBERS] = true;
bool has_slice[MEMBERS];
bool outranked[MEMBERS];
byte unchanged[MEMBERS]; /* The gate's write count, as in gates.pml. */
bool rung[MEMBERS];      /* The doorbell has changed since the watchdog read it. */
bool urgent_is_member;

/* The checker's own. */
bool timed[MEMBERS]; /* The watchdog sleeps only until the end of its slice. */
byte time_outs = ROUNDS;
byte charges = ROUNDS;
bool killed;

#define ME (1 << _pid)

/* What a call settles. */
#define OWN 1
#define ALL 2
#define FOLLOW_UP 3

#define SETTLE_VARIABLES \
    byte scope, first, end, index, first_lost, end_lost, least, least_time; \
    bool counts, crowd, sliced, rings, follows_up, got_slice

inline forget_pass() {
    unchanged[0] = unchanged[0] & ~ME; unchanged[1] = unchanged[1] & ~ME;
    index = 0; first_lost = 0; end_lost = 0; least = 0; least_time = 0; counts = 0; crowd = 0; sliced = 0; rings = 0
}

/* The arbiter's run. Only member 0 can lose its work or its life. */
inline arbitrate() {
#ifdef IDLING
    counts = has_work[0];
#endif
#if defined(DEATH) && !defined(BUG_DEAD_KEEPS_SLICE)
    counts = counts && beating;
#endif
    d_step { least_time = (counts -> virtual_time[0] : NEVER); counts = false }
    d_step {
        least = (least_time <= virtual_time[1] -> 0 : 1);
        least_time = 0; index = first; first_lost = end; end_lost = first; crowd = true
    }
#ifdef FORMING
    crowd = urgent_is_member
#endif
}

inline swap_gate() {
    if
    :: unchanged[index] & ME ->
#ifndef BUG_NO_FOLLOW_UP_ON_OUTRANKING
        follows_up = follows_up || (crowd && !outranked[index]);
#endif
#ifndef BUG_NO_FOLLOW_UP_ON_LOST_SLICE
        follows_up = follows_up || (scope == OWN && has_slice[index] && !(sliced && least == index));
#endif
#ifndef BUG_NO_DOORBELL
        rings = !has_slice[index] && sliced && least == index;
#endif
        has_slice[index] = sliced && least == index;
        open[index] = !sliced || least == index;
        outranked[index] = crowd;
        unchanged[index] = 0;
        got_slice = (scope == OWN -> has_slice[index] : got_slice)
    :: else -> first_lost = (first_lost < index -> first_lost : index); end_lost = index + 1
    fi;
    sliced = false
}

/* The caller has set `scope`, and the range from `first` to `end`. */
inline settle() {
    do
    :: atomic { first >= end && (!follows_up || scope == FOLLOW_UP) ->
           scope = 0; first = 0; end = 0; follows_up = false; break
       }
    :: d_step { first >= end && follows_up && scope != FOLLOW_UP -> scope = FOLLOW_UP; first = 0; end = MEMBERS }
    :: if
       :: d_step { first + 1 == end -> unchanged[first] = unchanged[first] | ME; counts = true }
       :: d_step { first + 2 == end -> unchanged[0] = unchanged[0] | ME }
          d_step { unchanged[1] = unchanged[1] | ME; counts = true }
       fi;
       arbitrate();
       do
#ifdef IDLING
       :: d_step { index < end && index == 0 && !rings -> sliced = crowd && has_work[0] }
          d_step { swap_gate(); index++ }
       :: d_step { index < end && index == 1 && !rings -> sliced = crowd; swap_gate(); index++ }
#else
       :: d_step { index < end && !rings -> sliced = crowd; swap_gate(); index++ }
#endif
       :: d_step { rings -> rung[index - 1] = true; rings = false }
       :: atomic { index >= end && !rings -> first = first_lost; end = end_lost; forget_pass(); break }
       od
    od
}

#define ALL_GATES scope = ALL; first = 0; end = MEMBERS
#define FORGET_SETTLE forget_pass(); scope = 0; first = 0; end = 0; follows_up = 0; got_slice = 0

proctype watchdog(byte own) {
    SETTLE_VARIABLES;
    bool again;
    {
        do
        :: atomic {
               if
               :: rung[own] || again
               :: !rung[own] && !again && time_outs > 0 -> time_outs--
               fi;
               rung[own] = false; again = false; timed[own] = false; scope = OWN; first = own; end = own + 1
           }
           settle();
           atomic {
               if
               :: charges > 0 -> charges--; virtual_time[own] = virtual_time[own] + SLICE; again = got_slice
               :: true
               fi;
               timed[own] = got_slice; got_slice = false
           }
#ifndef BUG_NO_HAND_OVER
           if
           :: d_step { again -> ALL_GATES } settle()
           :: else
           fi
#else
           again = false
#endif
        od
    } unless {
        atomic { killed && own == 0 -> FORGET_SETTLE; again = false; timed[0] = false }
        beating = false
    }
}

/* Member 0's work tracker. Its demand is unbroken, or concerns no equal, unless its gate says `outranked`. */
proctype tracker() {
    SETTLE_VARIABLES;
    byte changes;
    {
        do
        :: d_step { changes < CHANGES -> changes++; counts = outranked[0] }
           d_step {
               if
               :: counts && has_work[0] -> virtual_time[0]++ /* The charge for a part of a slice. */
               :: counts && !has_work[0] && virtual_time[0] <= virtual_time[1] ->
                   virtual_time[0] = virtual_time[1] + 1
               :: else
               fi;
               counts = false
           }
           has_work[0] = !has_work[0];
           if
#ifdef BUG_SKIP_WHEN_OUTRANKED
           :: true
#else
           :: d_step { outranked[0] -> ALL_GATES } settle()
           :: !outranked[0]
#endif
           fi
        :: break
        od
    } unless {
        d_step { killed -> FORGET_SETTLE; changes = 0 }
    }
}

proctype joiner() {
    SETTLE_VARIABLES;
    d_step { urgent_is_member = true; ALL_GATES }
    settle()
}

proctype killer() {
    killed = true
}

#define runs(i) (open[i] && has_slice[i] && (timed[i] || rung[i]))

init {
    SETTLE_VARIABLES;
    atomic {
        virtual_time[1] = 1;
#ifdef FORMING
        run joiner();
#else
        urgent_is_member = true; outranked[0] = true; outranked[1] = true;
        has_slice[0] = true; timed[0] = true; open[1] = false;
#endif
#if WATCHDOGS > 0
        run watchdog(0);
#endif
#if WATCHDOGS > 1
        run watchdog(1);
#endif
#ifdef IDLING
        run tracker();
#endif
#ifdef DEATH
        run killer();
#endif
    }
    time_outs = 0; /* At any moment, so that no later heartbeat can hide a fault. */
    timeout; /* Nobody else can move. */
#ifdef DEATH
    d_step { scope = OWN; first = 1; end = 2 }
    settle(); /* The survivor's next heartbeat. */
    timed[1] = got_slice;
    timeout;
#endif
    if
    :: killed -> assert(runs(1))
    :: !killed && has_work[0] && virtual_time[0] <= virtual_time[1] -> assert(runs(0) && !open[1])
    :: else -> assert(runs(1) && !(has_work[0] && open[0]))
    fi
}
