"""Small .cfg files for tests."""

ONE_MACHINE = """\
#DIMEMAS_CONFIGURATION
"wide area network information" {"", 1, 0, 4, 0.0, 0.0, 1};;
"environment information" {"", 0, "", 4, 1000.0, 2, 2};;
"multi node information" {0, 4, "", 8, 2.0, 5e-7, 8000.0, 0, 1, 0, 0.000005, 1, 1, 0.0};;
"predefined mapping information" {"FILL_NODES"};;
"configuration files" {"", "", "", ""};;
"file system parameters" {0.0, 0.0, 8.0, 0, 1.0};;
"""

TWO_MACHINES = """\
#DIMEMAS_CONFIGURATION
"wide area network information" {"", 2, 1, 4, 0.0, 100.0, 3};;
"environment information" {"north", 0, "", 2, 1000.0, 0, 3};;
"environment information" {"south", 1, "", 1, 500.0, 4, 1};;
"node information" {0, "", 2, 1.0, 5e-7, 8000.0, 0, 0, 0, 5e-6, 2, 1, 0.001};;
"node information" {0, 1, "", 2, 1.0, 5e-7, 8000.0, 0, 0, 0, 5e-6, 2, 1, 0.001};;
"node information" {1, 2, "", 4, 0, 3, 1e-6, 9e-6, 0.0, 4000.0, 0.002};;
"mapping information" {"run.dim", 4, [4] {0,0,1,2}};;
"configuration files" {"", "", "collectives.txt", ""};;
"modules information" {1000, 1, 4.0};;
"modules information" {1000, 2, 0};;
"modules information" {1000, 3, -0.25};;
"dedicated connection information" {0, 0, 1, 10.0, [2] {7,8}, 100, ">", "&", 1000, "<",
    [0] {}, 0.0001, 0.003};;
"""

COLLECTIVES = """\
Machine globalop: 0 11 LIN 2MAX 0 S+R
Machine globalop: 0 10 LIN MAX LIN MAX
External globalop: 1 CTE MIN LOG MEAN
Flight time: 0 0 0.005
"""


def write_cfg(folder, text):
    (folder / "collectives.txt").write_text(COLLECTIVES)
    path = folder / "machine.cfg"
    path.write_text(text)
    return path
