/* The gate and membership protocol of shm/table/gates.cpp and shm/table/membership.cpp. Each statement here is one
 * atomic access there.
 *
 * Slot 0 holds the process whose gate is watched. It joins at any moment, and sleeps at its gate as a sync
 * point does. Two others join with a higher priority, turn active, turn idle, and leave; `deft set` changes
 * a priority meanwhile. Any of these may die at any step. A dead process's heartbeat runs out some time
 * later, and a newcomer may take its slot before or after that. A stop is a long pause between two steps.
 *
 * `busy` stands for a demand that covers the present; demand.pml has its separate words. slices.pml has the
 * gates of equals.
 *
 * Checked:
 *   no lost close    While a live, more urgent process is past closing the gates, the gate is never open.
 *   no lost wake-up  Once everything has come to rest, the gate is what the table says it should be, and
 *                    nobody sleeps at an open gate. Without a death this needs no heartbeat and no time-out.
 *
 * check.sh picks the scenario (SECOND, SETTER, DEATH, REUSE) and the planted bugs (BUG_*).
 */

#define SLOTS 3
#define OWN_PRIORITY 1
#define ALL 9

#define FIRST 1
#define SECOND_ONE 2
#define SETTER_ONE 3
#define NEWCOMER 4

/* The table. `member`, `busy` and `level` (the priority) are one word, so they are read together. */
bool member[SLOTS];
bool busy[SLOTS];
byte level[SLOTS];
bool beating[SLOTS];
byte slots_used;
bool gate_open = true;
/* The gate's write count matters only as "unchanged since I read it": a bit for each process. */
byte unchanged;
bool host_waiter;

/* The kernel. */
bool locked[SLOTS];
bool asleep;

/* The checker's own. */
bool protected[SLOTS]; /* Its first submission has returned, and it has not begun to turn idle. */
bool joined;           /* The watched process's join has returned. */
bool setting;          /* `deft set` is under way, or died so. */
byte victim;           /* Who is killed: FIRST, SECOND_ONE, SETTER_ONE, or nobody. */

#define ME (1 << _pid)
#define gate_as_seen (gate_open == seen_open && (unchanged & ME))
#define holds(i) (member[i] && busy[i] && beating[i] && level[i] > level[0])
#define entitled(i) (protected[i] && level[i] > level[0])
#define no_lost_close (!(joined && !setting && gate_open && (entitled(1) || entitled(2))))

#define SETTLE_VARIABLES bool seen_open; byte top; byte index; byte used; byte claim; bool wanted

/* settle() for the watched gate. */
inline settle(limit) {
    if
    :: slots_used == 0
    :: else ->
        do
        :: true ->
            d_step { seen_open = gate_open; unchanged = unchanged | ME }
            d_step { used = slots_used; index = 1 }
            do
            :: atomic { index >= used -> break }
            :: atomic { index < used -> claim = (member[index] && busy[index] -> level[index] : 0) }
               d_step { top = (beating[index] && claim > top -> claim : top); claim = 0; index++ }
            od;
            if
            :: atomic { level[0] >= limit -> wanted = false; break }
            :: atomic { level[0] < limit -> wanted = !member[0] || top <= level[0]; top = 0; index = 0; used = 0 }
            fi;
            atomic {
                if
#ifdef BUG_PLAIN_STORE
                :: true ->
#else
                :: gate_as_seen ->
#endif
                    gate_open = wanted;
#ifdef BUG_NO_WRITE_COUNT
                    unchanged = (wanted != seen_open -> 0 : unchanged);
#else
                    unchanged = 0;
#endif
                    assert(no_lost_close);
                    break
                :: else -> wanted = false; seen_open = false
                fi
            }
        od;
        if
        :: !seen_open && wanted && host_waiter ->
#ifdef BUG_NO_WAKE
            skip
#else
            asleep = false
#endif
        :: else
        fi
    fi;
    d_step { seen_open = 0; unchanged = unchanged & ~ME; top = 0; index = 0; used = 0; wanted = 0 }
}

inline join(slot, rank) {
    d_step { member[slot] = false; busy[slot] = false }
    beating[slot] = true;
    slots_used = (slots_used > slot -> slots_used : slot + 1);
    d_step { member[slot] = true; level[slot] = rank }
#ifndef BUG_NO_SETTLE_ON_JOIN
    settle(ALL)
#endif
}

proctype watched() {
    SETTLE_VARIABLES;
    join(0, OWN_PRIORITY);
    d_step { joined = true; assert(no_lost_close) }
    host_waiter = true;
    do
    :: d_step { seen_open = gate_open; unchanged = unchanged | ME }
       if
       :: seen_open -> break
       :: else ->
           /* futex_wait() */
           d_step { asleep = gate_as_seen; unchanged = unchanged & ~ME }
           !asleep
       fi
    od;
    host_waiter = false
}

proctype urgent(byte who; byte slot) {
    SETTLE_VARIABLES;
    byte rank;
    atomic { !locked[slot] -> locked[slot] = true }
    {
        join(slot, OWN_PRIORITY + 1);
        if
        :: true /* Stays idle. */
        :: d_step { busy[slot] = true; rank = level[slot] }
           settle(rank);
           d_step { protected[slot] = true; assert(no_lost_close) }
           if
           :: true /* Stays active. */
           :: if
              :: d_step { protected[slot] = false; busy[slot] = false; rank = level[slot] }
              :: d_step { protected[slot] = false; busy[slot] = false; member[slot] = false; rank = ALL }
              fi;
              settle(rank)
           fi
        fi;
        rank = 0;
        false /* At rest, where it can still be killed. */
    } unless {
        atomic {
            victim == who -> protected[slot] = false; locked[slot] = false;
            seen_open = 0; unchanged = unchanged & ~ME; top = 0; index = 0; used = 0; claim = 0; wanted = 0; rank = 0
        }
        /* The heartbeat runs out, unless a newcomer keeps it up. */
        beating[slot] = beating[slot] && locked[slot]
    }
}

proctype setter() {
    SETTLE_VARIABLES;
    {
        if
        :: atomic { joined -> setting = true; level[0] = OWN_PRIORITY + 1 }
        :: atomic { joined -> setting = true; level[0] = OWN_PRIORITY - 1 }
        :: atomic { member[1] -> setting = true; level[1] = OWN_PRIORITY }
        fi;
        settle(ALL);
        d_step { setting = false; assert(no_lost_close) }
    } unless { victim == SETTER_ONE }
}

proctype killer() {
    if
    :: victim = FIRST
#ifdef SECOND
    :: victim = SECOND_ONE
#endif
#ifdef SETTER
    :: victim = SETTER_ONE
#endif
    fi
}

init {
    SETTLE_VARIABLES;
    atomic {
        run watched();
#ifdef SECOND
        joined; /* Its join races with one other process in the smaller scenarios. */
#endif
        run urgent(FIRST, 1);
#ifdef SECOND
        run urgent(SECOND_ONE, 2);
#endif
#ifdef SETTER
        run setter();
#endif
#ifdef DEATH
        run killer();
#endif
#ifdef REUSE
        run urgent(NEWCOMER, 1);
#endif
    }
    timeout; /* Nobody else can move. */
#ifdef DEATH
#ifndef BUG_NO_HEARTBEAT
    settle(ALL); /* The watched process's next heartbeat. */
#endif
    asleep = false; /* The limit on its sleep. */
    timeout;
#endif
    assert(gate_open == !(holds(1) || holds(2)));
    assert(!(asleep && gate_open))
}
