<routes>
    <vehicle id="284" depart="5.71" departLane="best" departSpeed="max"><route edges="11#0 12 13"/></vehicle>
    <vehicle id="285" depart="17.00" departLane="best" departSpeed="max"><route edges="16 15 -13 -12 -11#0 11#0 12"/></vehicle>
    <vehicle id="286" depart="19.57" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="287" depart="19.57" departLane="best" departSpeed="max"><route edges="-11#1 12 13 -13 -12 11#1"/></vehicle>
    <vehicle id="288" depart="21.71" departLane="best" departSpeed="max"><route edges="11#0 12 13"/></vehicle>
    <vehicle id="289" depart="24.29" departLane="best" departSpeed="max"><route edges="11#0 11#1"/></vehicle>
    <vehicle id="290" depart="33.00" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="291" depart="49.86" departLane="best" departSpeed="max"><route edges="-11#1 12 13 -13 -12 11#1"/></vehicle>
    <vehicle id="292" depart="55.43" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="293" depart="56.57" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="294" depart="59.43" departLane="best" departSpeed="max"><route edges="16 14 13"/></vehicle>
    <vehicle id="295" depart="67.00" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="296" depart="70.00" departLane="best" departSpeed="max"><route edges="11#0 11#1"/></vehicle>
    <vehicle id="297" depart="74.86" departLane="best" departSpeed="max"><route edges="-11#1 12 13 -13 -12 11#1"/></vehicle>
    <vehicle id="298" depart="78.00" departLane="best" departSpeed="max"><route edges="11#0 12 13"/></vehicle>
    <vehicle id="299" depart="85.00" departLane="best" departSpeed="max"><route edges="11#0 12 13"/></vehicle>
    <vehicle id="300" depart="90.14" departLane="best" departSpeed="max"><route edges="-11#1 12 13"/></vehicle>
    <vehicle id="301" depart="99.14" departLane="best" departSpeed="max"><route edges="16 15 -13 -12 -11#0"/></vehicle>
    <vehicle id="302" depart="100.86" departLane="best" departSpeed="max"><route edges="14 13"/></vehicle>
    <vehicle id="303" depart="106.57" departLane="best" departSpeed="max"><route edges="16 15 -13 -12 11#1"/></vehicle>
    <vehicle id="304" depart="108.43" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="305" depart="111.43" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13"/></vehicle>
    <vehicle id="306" depart="117.29" departLane="best" departSpeed="max"><route edges="-11#1 -11#0"/></vehicle>
    <vehicle id="307" depart="120.29" departLane="best" departSpeed="max"><route edges="-12 -11#0 11#0 12 13"/></vehicle>
    <vehicle id="308" depart="137.14" departLane="best" departSpeed="max"><route edges="11#0 12 13"/></vehicle>
    <vehicle id="309" depart="148.00" departLane="best" departSpeed="max"><route edges="16 15 -13 -12 -11#0"/></vehicle>
    <vehicle id="310" depart="155.29" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="311" depart="158.86" departLane="best" departSpeed="max"><route edges="11#0 11#1"/></vehicle>
    <vehicle id="312" depart="166.57" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="313" depart="167.43" departLane="best" departSpeed="max"><route edges="15 -13 -12 11#1"/></vehicle>
    <vehicle id="314" depart="171.43" departLane="best" departSpeed="max"><route edges="11#0 11#1"/></vehicle>
    <vehicle id="315" depart="173.71" departLane="best" departSpeed="max"><route edges="-11#1 12 13 -13 -12 11#1"/></vehicle>
    <vehicle id="316" depart="175.14" departLane="best" departSpeed="max"><route edges="-11#1 12 13"/></vehicle>
    <vehicle id="317" depart="177.86" departLane="best" departSpeed="max"><route edges="15 -13 -12 -11#0"/></vehicle>
    <vehicle id="318" depart="180.43" departLane="best" departSpeed="max"><route edges="-11#1 -11#0"/></vehicle>
    <vehicle id="319" depart="183.71" departLane="best" departSpeed="max"><route edges="-12 -11#0 11#0 12 13"/></vehicle>
    <vehicle id="320" depart="185.57" departLane="best" departSpeed="max"><route edges="11#0 12 13 -13 -12 -11#0"/></vehicle>
    <vehicle id="321" depart="189.14" departLane="best" departSpeed="max"><route edges="-11#1 -11#0"/></vehicle>
    <vehicle id="322" depart="194.71" departLane="best" departSpeed="max"><route edges="-11#1 12"/></vehicle>
</routes>
